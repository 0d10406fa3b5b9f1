"""The lab: fitting, evaluation, packing, upload and the parts that reports share."""
