/* The primitives in plain C on 128-bit vectors, which any processor can run. Include simd.h. */
#ifndef VULKORA_KERNELS_SIMD_PORTABLE_H
#define VULKORA_KERNELS_SIMD_PORTABLE_H

/* Gives each build of a function a name of its own. */
#define PER_SET(name) name##_portable

constexpr int LANES = 4;
/* A product's sums stay in registers for this many rows by this many vectors. */
constexpr int TILE_ROWS = 6;
constexpr int TILE_VECTORS = 2;
/* Whether add_pair_products is faster than two multiply_adds. */
constexpr bool HAS_PAIR_PRODUCTS = false;
/* Whether there are registers enough for the folded pair products. */
constexpr bool CAN_FOLD = false;
/* Whether one instruction sums four byte products in 32 bits. */
constexpr bool HAS_BYTE_DOT = false;
/* Whether byte products take their codes as signed. */
constexpr bool HAS_SIGNED_CODES = false;

typedef float vfloat [[gnu::vector_size(16)]];
typedef int32_t vint [[gnu::vector_size(16)]];
typedef uint32_t vuint [[gnu::vector_size(16)]];

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c)
{
    return a * b + c;
}

/* These two are NaN where b is. Where only a is, the sets differ. */
INLINE vfloat larger(vfloat a, vfloat b)
{
    const vint first = a > b;
    return (vfloat)((first & (vint)a) | (~first & (vint)b));
}

INLINE vfloat smaller(vfloat a, vfloat b)
{
    return -larger(-a, -b);
}

INLINE vfloat square_root(vfloat v)
{
    return (vfloat){sqrtf(v[0]), sqrtf(v[1]), sqrtf(v[2]), sqrtf(v[3])};
}

INLINE float lane_sum(vfloat v)
{
    return (v[0] + v[2]) + (v[1] + v[3]);
}

INLINE float lane_max(vfloat v)
{
    return fmaxf(fmaxf(v[0], v[2]), fmaxf(v[1], v[3]));
}

/* To the nearest, for magnitudes below 2^22. */
INLINE vint to_int(vfloat v)
{
    return (vint)((vuint)(v + ROUNDER) - f32_bits(ROUNDER));
}

INLINE void transpose(vfloat rows[LANES])
{
    const vfloat a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    for (int i = 0; i < LANES; i++)
        rows[i] = (vfloat){a[i], b[i], c[i], d[i]};
}

/* The first `count` <= LANES floats; the other lanes load as 0. */
INLINE vfloat load_first(const float *from, int count)
{
    vfloat v = {};
    memcpy(&v, from, (size_t)count * sizeof *from);
    return v;
}

INLINE void store_first(float *to, int count, vfloat v)
{
    memcpy(to, &v, (size_t)count * sizeof *to);
}

INLINE vfloat load_f16(const uint16_t *from)
{
    return (vfloat){f16_to_f32(from[0]), f16_to_f32(from[1]), f16_to_f32(from[2]),
                    f16_to_f32(from[3])};
}

INLINE void store_f16(uint16_t *to, vfloat v)
{
    for (int i = 0; i < LANES; i++)
        to[i] = f32_to_f16(v[i]);
}

INLINE vfloat load_bf16(const uint16_t *from)
{
    return (vfloat)((vuint){from[0], from[1], from[2], from[3]} << 16);
}

/* The value of the NF4 code in each lane's lowest four bits. */
INLINE vfloat look_up_nf4(vuint codes)
{
    return (vfloat){code_values[codes[0] & 15], code_values[codes[1] & 15],
                    code_values[codes[2] & 15], code_values[codes[3] & 15]};
}

INLINE vint load_i8(const int8_t *from)
{
    return (vint){from[0], from[1], from[2], from[3]};
}

/* For lanes that fit. */
INLINE void store_i16(int16_t *to, vint v)
{
    for (int i = 0; i < LANES; i++)
        to[i] = (int16_t)v[i];
}

/* Replaces each byte, which is below 16, by that entry of the table. */
INLINE vint look_up_bytes(const uint8_t table[16], vint indices)
{
    uint8_t bytes[16];
    memcpy(bytes, &indices, sizeof bytes);
    for (int i = 0; i < 16; i++)
        bytes[i] = table[bytes[i]];
    memcpy(&indices, bytes, sizeof bytes);
    return indices;
}

/* The signed `bits`-bit field of each lane that starts at bit `first`. */
INLINE vint signed_field(vint v, int first, int bits)
{
    return (vint)((vuint)v << (32 - first - bits)) >> (32 - bits);
}

/* sums + the dot product of the two int16 in each lane. */
INLINE vint add_pair_products(vint sums, vint a, vint b)
{
    return sums + signed_field(a, 0, 16) * signed_field(b, 0, 16) + (a >> 16) * (b >> 16);
}

/* Shifting 16-bit halves is cheap everywhere, and so is multiplying them. */
typedef int16_t signed_halves [[gnu::vector_size(16)]];
typedef uint16_t unsigned_halves [[gnu::vector_size(16)]];

/* The products of unsigned codes and signed inputs, a byte each. Each 16-bit half of a lane sums
 * two of them, which must fit. With HAS_BYTE_DOT the whole lane sums four. */
INLINE vint byte_products(vint codes, vint inputs)
{
    const signed_halves even = (signed_halves)((unsigned_halves)inputs << 8) >> 8;
    const signed_halves odd = (signed_halves)inputs >> 8;
    return (vint)(((unsigned_halves)codes & 255) * (unsigned_halves)even +
                  ((unsigned_halves)codes >> 8) * (unsigned_halves)odd);
}

INLINE vint add_byte_products(vint sums, vint codes, vint inputs)
{
    return (vint)((unsigned_halves)sums + (unsigned_halves)byte_products(codes, inputs));
}

/* `unit` times the 32-bit total of what those two have summed. */
INLINE vint widen(vint sums, int unit)
{
    return (signed_field(sums, 0, 16) + (sums >> 16)) * unit;
}

INLINE vint add_widened(vint totals, vint sums, int unit)
{
    return totals + widen(sums, unit);
}

#endif
