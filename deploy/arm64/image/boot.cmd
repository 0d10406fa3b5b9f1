# U-Boot script: starts the first system in BOOT_ORDER that is proven or has attempts left.
#
# RAUC keeps BOOT_ORDER and BOOT_<slot>_LEFT in one sector (etc/fw_env.config), and sets LEFT to
# 3 for a new system, 9 for a proven one and 0 for a bad one (etc/rauc/system.conf). Only a new
# system's starts are counted. An ordinary start therefore writes nothing, and no run of short
# ignition cycles can take the board back to an old system.

setenv state_sector 0x400
setenv save_state 'env export -c -s 0x200 ${ramdisk_addr_r} BOOT_ORDER BOOT_A_LEFT BOOT_B_LEFT && ${devtype} write ${ramdisk_addr_r} ${state_sector} 1'
setenv start_slot 'setenv bootargs "ro quiet panic=3 net.ifnames=0 cpufreq.default_governor=performance rauc.slot=${slot} ${trial} @BOARD_ARGUMENTS@"; load ${devtype} ${devnum}:${partition} ${kernel_addr_r} /boot/Image && load ${devtype} ${devnum}:${partition} ${ramdisk_addr_r} /boot/initrd && booti ${kernel_addr_r} ${ramdisk_addr_r}:${filesize} ${fdt_addr}'
setenv find_slot 'if test ${slot} = A; then setenv partition 2; setenv left ${BOOT_A_LEFT}; else setenv partition 3; setenv left ${BOOT_B_LEFT}; fi'

${devtype} read ${ramdisk_addr_r} ${state_sector} 1
if env import -c ${ramdisk_addr_r} 0x200 BOOT_ORDER BOOT_A_LEFT BOOT_B_LEFT; then
	echo "eyesup: order ${BOOT_ORDER}, attempts A ${BOOT_A_LEFT}, B ${BOOT_B_LEFT}"
else
	echo "eyesup: the boot state is unreadable; starting afresh"
	setenv BOOT_ORDER "A B"
	setenv BOOT_A_LEFT 9
	setenv BOOT_B_LEFT 9
	run save_state
fi

for slot in ${BOOT_ORDER}; do
	run find_slot
	if test ${left} -eq 9; then
		setenv trial
		run start_slot
	elif test ${left} -gt 0; then
		setenv trial eyesup.trial
		setexpr BOOT_${slot}_LEFT ${left} - 1
		# An attempt that cannot be counted could be repeated for ever.
		if run save_state; then run start_slot; fi
	fi
done

echo "eyesup: no proven system starts; trying whatever there is"
setenv trial
for slot in A B; do
	run find_slot
	run start_slot
done
reset
