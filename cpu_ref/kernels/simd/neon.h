/* The primitives of portable.h on 64-bit Arm's NEON, with its dot products. Include simd.h. */
#ifndef VULKORA_KERNELS_SIMD_NEON_H
#define VULKORA_KERNELS_SIMD_NEON_H

#include <arm_neon.h>

#define PER_SET(name) name##_neon

constexpr int LANES = 4;
constexpr int TILE_ROWS = 6;
constexpr int TILE_VECTORS = 4;
/* An instruction sums four 16-bit products, which is no more than it does in f32. */
constexpr bool HAS_PAIR_PRODUCTS = false;
constexpr bool CAN_FOLD = false;
constexpr bool HAS_BYTE_DOT = true;
constexpr bool HAS_SIGNED_CODES = true;

typedef float32x4_t vfloat;
typedef int32x4_t vint;
typedef uint32x4_t vuint;

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c)
{
    return vfmaq_f32(c, a, b);
}

INLINE vfloat larger(vfloat a, vfloat b)
{
    return vmaxq_f32(a, b);
}

INLINE vfloat smaller(vfloat a, vfloat b)
{
    return vminq_f32(a, b);
}

INLINE vfloat square_root(vfloat v)
{
    return vsqrtq_f32(v);
}

INLINE float lane_sum(vfloat v)
{
    return vaddvq_f32(v);
}

INLINE float lane_max(vfloat v)
{
    return vmaxvq_f32(v);
}

INLINE vint to_int(vfloat v)
{
    return vcvtnq_s32_f32(v);
}

INLINE void transpose(vfloat rows[LANES])
{
    const float32x4x2_t even = vzipq_f32(rows[0], rows[2]), odd = vzipq_f32(rows[1], rows[3]);
    UNROLL
    for (int half = 0; half < 2; half++) {
        rows[2 * half] = vzip1q_f32(even.val[half], odd.val[half]);
        rows[2 * half + 1] = vzip2q_f32(even.val[half], odd.val[half]);
    }
}

/* Lane by lane, since a call of memcpy would spill every vector of the loop around it. */
INLINE vfloat load_first(const float *from, int count)
{
    return (vfloat){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0,
                    count > 3 ? from[3] : 0};
}

INLINE void store_first(float *to, int count, vfloat v)
{
    UNROLL
    for (int i = 0; i < LANES; i++) {
        if (i < count)
            to[i] = v[i];
    }
}

INLINE vfloat load_f16(const uint16_t *from)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

INLINE void store_f16(uint16_t *to, vfloat v)
{
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(v)));
}

INLINE vfloat load_bf16(const uint16_t *from)
{
    return (vfloat)vshll_n_u16(vld1_u16(from), 16);
}

/* Code c takes bytes 4c to 4c + 3 of the table. */
INLINE vfloat look_up_nf4(vuint codes)
{
    const vuint bytes = (codes & 15) * 0x04040404 | 0x03020100;
    return (vfloat)vqtbl4q_u8(vld1q_u8_x4((const uint8_t *)code_values), (uint8x16_t)bytes);
}

INLINE vint load_i8(const int8_t *from)
{
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)vdup_n_u32(word))));
}

INLINE void store_i16(int16_t *to, vint v)
{
    vst1_s16(to, vmovn_s32(v));
}

INLINE vint look_up_bytes(const uint8_t table[16], vint indices)
{
    return (vint)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
}

INLINE vint add_pair_products(vint sums, vint a, vint b)
{
    const int16x8_t left = (int16x8_t)a, right = (int16x8_t)b;
    return sums + vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)),
                             vmull_high_s16(left, right));
}

/* With the intrinsics for these two, Clang reorders a tile's products and runs out of registers. */
INLINE vint add_byte_products(vint sums, vint codes, vint inputs)
{
    __asm__ volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(codes), "w"(inputs));
    return sums;
}

/* One lane of `inputs` meets every lane of `codes`, which saves its broadcast. */
INLINE vint add_lane_products(vint sums, vint codes, vint inputs, int lane)
{
#define DOT_IF(constant)                                        \
    if (lane == (constant))                                     \
    __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[" #constant "]" \
                     : "+w"(sums)                               \
                     : "w"(codes), "w"(inputs))
    DOT_IF(0);
    DOT_IF(1);
    DOT_IF(2);
    DOT_IF(3);
    return sums;
}

INLINE vint byte_products(vint codes, vint inputs)
{
    return add_byte_products((vint){}, codes, inputs);
}

INLINE vint widen(vint sums, int unit)
{
    return sums * unit;
}

INLINE vint add_widened(vint totals, vint sums, int unit)
{
    return totals + sums * unit;
}

#endif
