// The types and constants that the specification of OpenCL C gives to every program. Clang knows the functions.

#ifdef __FK_NARROW_ADDRESSES
#error the device does not have 64-bit addresses
#endif

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef unsigned long size_t;
typedef unsigned long uintptr_t;
typedef long ptrdiff_t;
typedef long intptr_t;
typedef uint cl_mem_fence_flags;

#define __FK_VECTOR(T, n) typedef T T##n __attribute__((ext_vector_type(n)));
#define __FK_VECTORS(T) __FK_VECTOR(T, 2) __FK_VECTOR(T, 3) __FK_VECTOR(T, 4) __FK_VECTOR(T, 8) __FK_VECTOR(T, 16)
__FK_VECTORS(char) __FK_VECTORS(uchar) __FK_VECTORS(short) __FK_VECTORS(ushort)
__FK_VECTORS(int) __FK_VECTORS(uint) __FK_VECTORS(long) __FK_VECTORS(ulong)
__FK_VECTORS(half) __FK_VECTORS(float)

int printf(__constant const char *, ...);

#define NULL ((void *)0)
#define __kernel_exec(n, T) __kernel __attribute__((work_group_size_hint(n, 1, 1), vec_type_hint(T)))
#define kernel_exec(n, T) __kernel_exec(n, T)

#define CHAR_BIT 8
#define SCHAR_MAX 127
#define SCHAR_MIN (-128)
#define CHAR_MAX SCHAR_MAX
#define CHAR_MIN SCHAR_MIN
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-2147483647 - 1)
#define UINT_MAX 4294967295U
#define LONG_MAX 9223372036854775807L
#define LONG_MIN (-9223372036854775807L - 1)
#define ULONG_MAX 18446744073709551615UL

#define INFINITY (__builtin_inff())
#define HUGE_VALF (__builtin_inff())
#define NAN (__builtin_nanf(""))
#define MAXFLOAT FLT_MAX
#define FLT_DIG 6
#define FLT_MANT_DIG 24
#define FLT_MAX_10_EXP 38
#define FLT_MAX_EXP 128
#define FLT_MIN_10_EXP -37
#define FLT_MIN_EXP -125
#define FLT_RADIX 2
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f

#if defined(cl_khr_fp64) || defined(cl_amd_fp64)
__FK_VECTORS(double)
#define HUGE_VAL (__builtin_inf())
#define DBL_DIG 15
#define DBL_MANT_DIG 53
#define DBL_MAX_10_EXP 308
#define DBL_MAX_EXP 1024
#define DBL_MIN_10_EXP -307
#define DBL_MIN_EXP -1021
#define DBL_RADIX 2
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52
#endif

#ifdef cl_khr_fp16
#define HALF_DIG 3
#define HALF_MANT_DIG 11
#define HALF_MAX_10_EXP 4
#define HALF_MAX_EXP 16
#define HALF_MIN_10_EXP -4
#define HALF_MIN_EXP -13
#define HALF_RADIX 2
#define HALF_MAX 0x1.ffcp15h
#define HALF_MIN 0x1p-14h
#define HALF_EPSILON 0x1p-10h
#endif

// The values of these are the driver's to choose, so the tree keeps their names.
enum {
    CLK_LOCAL_MEM_FENCE = 1, CLK_GLOBAL_MEM_FENCE, CLK_IMAGE_MEM_FENCE,
    CLK_NORMALIZED_COORDS_FALSE, CLK_NORMALIZED_COORDS_TRUE, CLK_FILTER_NEAREST, CLK_FILTER_LINEAR,
    CLK_ADDRESS_NONE, CLK_ADDRESS_CLAMP, CLK_ADDRESS_CLAMP_TO_EDGE, CLK_ADDRESS_REPEAT,
    CLK_ADDRESS_MIRRORED_REPEAT,
    CLK_SNORM_INT8, CLK_SNORM_INT16, CLK_UNORM_INT8, CLK_UNORM_INT16, CLK_UNORM_INT24,
    CLK_UNORM_SHORT_565, CLK_UNORM_SHORT_555, CLK_UNORM_INT_101010,
    CLK_SIGNED_INT8, CLK_SIGNED_INT16, CLK_SIGNED_INT32,
    CLK_UNSIGNED_INT8, CLK_UNSIGNED_INT16, CLK_UNSIGNED_INT32, CLK_HALF_FLOAT, CLK_FLOAT,
    CLK_A, CLK_R, CLK_Rx, CLK_RG, CLK_RGx, CLK_RA, CLK_RGB, CLK_RGBx, CLK_RGBA, CLK_ARGB, CLK_BGRA,
    CLK_INTENSITY, CLK_LUMINANCE, CLK_DEPTH, CLK_DEPTH_STENCIL,
    FP_ILOGB0, FP_ILOGBNAN
};
