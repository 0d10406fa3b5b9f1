# The driver's belief: the covariance of (offset, heading). The steering policy ignores lateral
# speed and the driver knows the steering angle, so no other entry matters.

from cython_core.model cimport Model, Sensor, Symmetric, is_blind, step_s


cdef inline Symmetric predict(
    Symmetric s, double speed_mps, double process_y, double process_h
) noexcept nogil:
    """A S A' + Q, with A = [[1, v h], [0, 1]]."""
    cdef double travel_m = speed_mps * step_s()
    cdef double yh = s.yh + travel_m * s.hh
    return Symmetric(s.yy + process_y + travel_m * (s.yh + yh), yh, s.hh + process_h)


cdef inline Symmetric observe(Symmetric s, Sensor z) noexcept nogil:
    """(S^-1 + R^-1)^-1, multiplied out so that S may be singular and R zero or infinite."""
    cdef double det = s.yy * s.hh - s.yh * s.yh
    cdef double both = z.noise_y * z.noise_h
    cdef double scale = 1 / (
        (both + z.seen_y * z.noise_h * s.yy)
        + (z.seen_h * z.noise_y * s.hh + z.seen_y * z.seen_h * det)
    )
    return Symmetric(
        (both * s.yy + z.noise_y * z.seen_h * det) * scale,
        both * s.yh * scale,
        (both * s.hh + z.noise_h * z.seen_y * det) * scale,
    )


cdef inline Symmetric step_on_road(
    const Model* model, Symmetric s, double speed_mps
) noexcept nogil:
    return observe(predict(s, speed_mps, model.process_y, model.process_h), model.on_road)


cdef inline Symmetric step_off_road(
    const Model* model, Symmetric s, double speed_mps
) noexcept nogil:
    s = predict(s, speed_mps, model.process_y, model.process_h)
    return s if is_blind(&model.off_road) else observe(s, model.off_road)


cdef inline Symmetric steady_on_road(const Model* model, double speed_mps) noexcept nogil:
    """The fixed point of `step_on_road`, by doubling; plain iteration takes thousands of steps.

    n steps map S to C + A (S^-1 + J)^-1 A'. Composing that map with itself gives, with
    W = (I + C J)^-1: A <- A W A, C <- C + A W C A', J <- J + A' J W A.
    """
    cdef Sensor z = model.on_road
    # A heading that is not sensed shows only in the offset of a moving car.
    cdef double travel_m = (speed_mps if z.seen_h else max(speed_mps, 0.01)) * step_s()
    cdef double total_y = max(z.seen_y * model.process_y + z.noise_y, 1e-20)
    cdef double total_h = max(z.seen_h * model.process_h + z.noise_h, 1e-20)
    cdef double a = z.noise_y / total_y, b = a * travel_m, c = 0, d = z.noise_h / total_h
    cdef double info_y = z.seen_y / total_y
    cdef Symmetric C = Symmetric(a * model.process_y, 0, d * model.process_h), growth
    cdef Symmetric J = Symmetric(
        info_y, info_y * travel_m, info_y * travel_m * travel_m + z.seen_h / total_h
    )
    cdef double det_c, det_j, scale, wa, wb, wc, wd
    cdef int _
    for _ in range(64):
        det_c, det_j = C.yy * C.hh - C.yh * C.yh, J.yy * J.hh - J.yh * J.yh
        scale = 1 / (1 + inner(C, J) + det_c * det_j)
        wa, wb = (1 + C.yh * J.yh + C.hh * J.hh) * scale, -(C.yy * J.yh + C.yh * J.hh) * scale
        wc, wd = -(C.yh * J.yy + C.hh * J.yh) * scale, (1 + C.yy * J.yy + C.yh * J.yh) * scale
        growth = congruent(a, b, c, d, mix(C, scale, adjugate(J), det_c * scale))
        J = mix(J, 1, congruent(a, c, b, d, mix(J, scale, adjugate(C), det_j * scale)), 1)
        C = mix(C, 1, growth, 1)
        # Convergence is quadratic: what remains is the square of this share.
        if growth.yy <= 1e-9 * C.yy and growth.hh <= 1e-9 * C.hh:
            break
        wa, wb, wc, wd = wa * a + wb * c, wa * b + wb * d, wc * a + wd * c, wc * b + wd * d
        a, b, c, d = a * wa + b * wc, a * wb + b * wd, c * wa + d * wc, c * wb + d * wd
    return C


cdef inline double inner(Symmetric w, Symmetric s) noexcept nogil:
    """trace(W S)."""
    return w.yy * s.yy + 2 * w.yh * s.yh + w.hh * s.hh


cdef inline Symmetric mix(Symmetric p, double p_share, Symmetric q, double q_share) noexcept nogil:
    return Symmetric(
        p.yy * p_share + q.yy * q_share,
        p.yh * p_share + q.yh * q_share,
        p.hh * p_share + q.hh * q_share,
    )


cdef inline Symmetric adjugate(Symmetric s) noexcept nogil:
    return Symmetric(s.hh, -s.yh, s.yy)


cdef inline Symmetric congruent(double a, double b, double c, double d, Symmetric s) noexcept nogil:
    """A S A', with A = [[a, b], [c, d]]."""
    cdef double top_y = a * s.yy + b * s.yh, top_h = a * s.yh + b * s.hh
    return Symmetric(
        top_y * a + top_h * b,
        top_y * c + top_h * d,
        (c * s.yy + d * s.yh) * c + (c * s.yh + d * s.hh) * d,
    )
