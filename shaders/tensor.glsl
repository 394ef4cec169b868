// Access to tensors: their formats, their places in a binding, and the scales of f16 values.
//
// An f16 tensor holds its values times a power of two from the table of scales. Whoever stores
// them saturates, and records their true peak; ranges.comp judges the peaks and moves the scales.

#define floats8 mat2x4 // eight neighbouring values
const floats8 ZEROS8 = floats8(vec4(0), vec4(0));

// Eight values as they are stored. 16-bit values fill `low` only.
struct octet {
    uvec4 low, high;
};
const octet NO_OCTET = octet(uvec4(0), uvec4(0));

layout(binding = SCALES_BINDING) readonly buffer scales_block { float scales[]; };

#define PRESENT(binding) (header.places[binding] != 0)
#define OFFSET(binding) (header.places[binding] & ((1u << PLACE_OFFSET_BITS) - 1))
#define STRIDE(binding) (header.places[binding] >> PLACE_OFFSET_BITS)
#define ELEMENT(binding, row, col) (OFFSET(binding) + (row) * STRIDE(binding) + (col))
#define SLOT(binding) (header.slots[(binding) / 2 % 4] >> (binding) % 2 * 16 & 0xffffu)
#define SCALE(binding) (OPERAND == FORMAT_F16 ? scales[SLOT(binding)] : 1.0)
#define UNSCALE(binding) exact_inverse(SCALE(binding))
// For a tensor that is either f32 or of the operands' type.
#define EITHER_FORMAT(binding) (SLOT(binding) != 0 ? OPERAND : FORMAT_F32)

float exact_inverse(float power_of_two)
{
    return uintBitsToFloat(0x7f000000u - floatBitsToUint(power_of_two));
}

vec4 unpack4(uint format, uvec2 bits)
{
    if (format == FORMAT_F16)
        return vec4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y));
    return uintBitsToFloat(uvec4(bits << 16, bits & 0xffff0000u).xzyw);
}

floats8 unpack8(uint format, octet raw)
{
    if (format == FORMAT_F32)
        return floats8(uintBitsToFloat(raw.low), uintBitsToFloat(raw.high));
    return floats8(unpack4(format, raw.low.xy), unpack4(format, raw.low.zw));
}

// Rounds to nearest by hand, since a driver may truncate.
uvec2 pack4(uint format, vec4 values)
{
    if (format == FORMAT_F16) {
        const uvec4 bits = floatBitsToUint(clamp(values, -HALF_MAX, HALF_MAX));
        const vec4 rounded = uintBitsToFloat((bits + 0x1000u) & ~0x1fffu);
        return uvec2(packHalf2x16(rounded.xy), packHalf2x16(rounded.zw));
    }
    const uvec4 bits = floatBitsToUint(values);
    const uvec4 magnitude = min(bits & 0x7fffffffu, 0x7fc00000u); // so that NaN stays NaN
    const uvec4 rounded = ((bits & 0x80000000u) | (magnitude + 0x8000u)) >> 16;
    return rounded.xz | rounded.yw << 16;
}

octet pack8(uint format, floats8 values)
{
    if (format == FORMAT_F32)
        return octet(floatBitsToUint(values[0]), floatBitsToUint(values[1]));
    return octet(uvec4(pack4(format, values[0]), pack4(format, values[1])), uvec4(0));
}

// Peaks are the bits of magnitudes, which order as integers, with infinity and NaN on top.
uint raise_peak(uint peak, vec4 values)
{
    const uvec4 bits = floatBitsToUint(values) & 0x7fffffffu;
    return max(max(peak, max(bits.x, bits.y)), max(bits.z, bits.w));
}

// Declares NAME_record(peak), which whole subgroups call. A peak of 1 says "zeros were stored".
#define PEAK(name, index)                                                  \
    layout(binding = index) buffer name##_peak_block { uint name##_cell; }; \
    void name##_record(uint peak)                                          \
    {                                                                      \
        if (OPERAND != FORMAT_F16)                                         \
            return;                                                        \
        peak = max(subgroupMax(peak), 1u);                                 \
        if (subgroupElect() && peak > name##_cell)                         \
            atomicMax(name##_cell, peak ATOMIC_SCOPE);                     \
    }

// Declares NAME_raw, NAME_load8 and NAME_load4, for columns that are multiples of 8 or 4.
#define READERS(name, index, format, access)                                               \
    layout(binding = index) access buffer name##_quad_block { uvec4 name##_quads[]; };     \
    layout(binding = index) access buffer name##_pair_block { uvec2 name##_pairs[]; };     \
    octet name##_raw(uint row, uint col)                                                   \
    {                                                                                      \
        const uint at = ELEMENT(index, row, col);                                          \
        if (format == FORMAT_F32)                                                          \
            return octet(name##_quads[at / 4], name##_quads[at / 4 + 1]);                  \
        return octet(name##_quads[at / 8], uvec4(0));                                      \
    }                                                                                      \
    floats8 name##_load8(uint row, uint col)                                               \
    {                                                                                      \
        const floats8 values = unpack8(format, name##_raw(row, col));                      \
        return format == FORMAT_F16 ? values * UNSCALE(index) : values;                    \
    }                                                                                      \
    vec4 name##_load4(uint row, uint col)                                                  \
    {                                                                                      \
        const uint at = ELEMENT(index, row, col) / 4;                                      \
        if (format == FORMAT_F32)                                                          \
            return uintBitsToFloat(name##_quads[at]);                                      \
        return unpack4(format, name##_pairs[at]) * UNSCALE(index);                         \
    }

#define INPUT(name, index, format) READERS(name, index, format, readonly)

// Also declares NAME_store8 and NAME_store4, which keep this invocation's NAME_peak.
#define OUTPUT(name, index, format)                                                        \
    READERS(name, index, format, )                                                         \
    uint name##_peak = 0;                                                                  \
    void name##_store8(uint row, uint col, floats8 values)                                 \
    {                                                                                      \
        const uint at = ELEMENT(index, row, col);                                          \
        if (format == FORMAT_F32) {                                                        \
            name##_quads[at / 4] = floatBitsToUint(values[0]);                             \
            name##_quads[at / 4 + 1] = floatBitsToUint(values[1]);                         \
        } else {                                                                           \
            name##_peak = raise_peak(raise_peak(name##_peak, values[0]), values[1]);       \
            name##_quads[at / 8] = pack8(format, values * SCALE(index)).low;               \
        }                                                                                  \
    }                                                                                      \
    void name##_store4(uint row, uint col, vec4 values)                                    \
    {                                                                                      \
        const uint at = ELEMENT(index, row, col) / 4;                                      \
        if (format == FORMAT_F32) {                                                        \
            name##_quads[at] = floatBitsToUint(values);                                    \
        } else {                                                                           \
            name##_peak = raise_peak(name##_peak, values);                                 \
            name##_pairs[at] = pack4(format, values * SCALE(index));                       \
        }                                                                                  \
    }

// An array of 32-bit values, to be indexed by ELEMENT.
#define SCALARS(name, index, type, access) \
    layout(binding = index) access buffer name##_block { type name[]; };
