#version 450
// Judges the peaks that a step has recorded, in one workgroup. At the step's end it also moves the
// scales and clears the peaks. Doing this on the device keeps the scales a function of the
// completed steps, however far ahead the host is.
#define ARGUMENTS ranges_arguments
#include "common.glsl"
#include "reduce.glsl"

SCALARS(table, RANGES_SCALES, float, )
SCALARS(peaks, RANGES_PEAKS, uint, )
layout(binding = RANGES_VERDICT) buffer verdict_block {
    uint verdict;
    uint repeat_outstanding; // the host clears it; until then, what was queued ahead is void
};

const uint SMALLEST_NORMAL = 0x00800000u, INFINITY = 0x7f800000u;

int exponent_of(uint bits)
{
    return int(bits >> 23) - 127;
}

int limited(int exponent)
{
    return clamp(exponent, -SCALE_EXPONENT_LIMIT, SCALE_EXPONENT_LIMIT);
}

struct finding {
    uint verdict;
    int now, wanted; // exponents of the scale
};

finding examine(uint slot)
{
    const uint peak = peaks[slot * args.peak_stride];
    const int now = exponent_of(floatBitsToUint(table[slot]));
    if (peak < SMALLEST_NORMAL)
        return finding(VERDICT_FINE, now, now);
    const int wanted = limited(PEAK_TARGET - exponent_of(peak));
    const bool overflowed = uintBitsToFloat(peak) * table[slot] > HALF_MAX;
    const bool sank = exponent_of(peak) + now < PEAK_FLOOR;
    if (peak >= INFINITY || (overflowed && wanted == now))
        return finding(VERDICT_NOT_FINITE, now, now);
    return finding((overflowed || sank) && wanted != now ? VERDICT_REPEAT : VERDICT_FINE, now, wanted);
}

// A tensor that sank out of sight left zeros in those that follow it: they rise as far as it does.
int exponent_for_repeat(uint slot, finding found, int lift)
{
    const uint peak = peaks[slot * args.peak_stride];
    if (peak != 0 && peak < SMALLEST_NORMAL)
        return limited(found.now + lift);
    return slot >= args.first_temporary || found.verdict == VERDICT_REPEAT ? found.wanted : found.now;
}

// Scales fall at once and rise slowly, so that they stay clear of the recent peaks.
int exponent_for_next_step(uint slot, finding found)
{
    const int gap = found.wanted - found.now;
    if (slot < args.first_temporary || (gap >= -1 && gap <= 2))
        return found.now;
    return gap < 0 ? found.wanted : max(found.now + 1, found.wanted - 4);
}

void main()
{
    const bool void_step = repeat_outstanding != 0;
    uint worst = VERDICT_FINE;
    int rise = 0;
    for (uint slot = 1 + THREAD; slot < args.slots; slot += THREADS) {
        const finding found = examine(slot);
        worst = max(worst, found.verdict);
        rise = max(rise, found.wanted - found.now);
    }
    worst = uint(group_max(float(worst)));
    rise = int(group_max(float(rise)));
    if (THREAD == 0)
        verdict = void_step ? VERDICT_REPEAT : worst;
    if (args.ends_step == 0 || void_step)
        return;

    const int lift = PEAK_TARGET - rise < -24 ? rise : 0; // f16 holds nothing below 2^-24
    for (uint slot = 1 + THREAD; slot < args.slots; slot += THREADS) {
        const finding found = examine(slot);
        if (worst == VERDICT_REPEAT)
            table[slot] = ldexp(1.0, exponent_for_repeat(slot, found, lift));
        else if (worst == VERDICT_FINE)
            table[slot] = ldexp(1.0, exponent_for_next_step(slot, found));
        peaks[slot * args.peak_stride] = 0;
    }
    if (THREAD == 0)
        repeat_outstanding = uint(worst == VERDICT_REPEAT);
}
