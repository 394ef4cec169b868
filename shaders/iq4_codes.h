/* The sixteen values of GGUF's IQ4_NL and IQ4_XS, as an initializer list for C and for GLSL. */
#ifndef VULKORA_SHADERS_IQ4_CODES_H
#define VULKORA_SHADERS_IQ4_CODES_H

#define IQ4_CODE_VALUES -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113

#endif
