/* What a C compiler expects even of a freestanding program, so that no C library is needed. */
#include <stddef.h>
#include <stdint.h>

void *memmove(void *to, const void *from, size_t size) {
    unsigned char *out = to;
    const unsigned char *in = from;
    if ((uintptr_t)to < (uintptr_t)from)
        for (size_t i = 0; i < size; i++) out[i] = in[i];
    else
        while (size--) out[size] = in[size];
    return to;
}

void *memcpy(void *to, const void *from, size_t size) { return memmove(to, from, size); }

void *memset(void *to, int value, size_t size) {
    while (size--) ((unsigned char *)to)[size] = (unsigned char)value;
    return to;
}

int memcmp(const void *left, const void *right, size_t size) {
    const unsigned char *a = left, *b = right;
    for (size_t i = 0; i < size; i++)
        if (a[i] != b[i]) return a[i] - b[i];
    return 0;
}

uint64_t __udivmoddi4(uint64_t dividend, uint64_t divisor, uint64_t *remainder) {
    uint64_t rest = 0;
    for (int i = 0; i < 64; i++) {
        int carry = rest >> 63;
        rest = rest << 1 | dividend >> 63;
        dividend <<= 1;
        if (carry || rest >= divisor) {
            rest -= divisor;
            dividend |= 1;
        }
    }
    if (remainder) *remainder = rest;
    return dividend;
}

uint64_t __udivdi3(uint64_t dividend, uint64_t divisor) { return __udivmoddi4(dividend, divisor, 0); }

uint64_t __umoddi3(uint64_t dividend, uint64_t divisor) {
    uint64_t remainder;
    __udivmoddi4(dividend, divisor, &remainder);
    return remainder;
}

/* gcc picks the signed forms for unsigned operands that it knows to be small. */
int64_t __divmoddi4(int64_t dividend, int64_t divisor, int64_t *remainder) {
    uint64_t a = dividend, b = divisor, rest;
    uint64_t quotient = __udivmoddi4(dividend < 0 ? -a : a, divisor < 0 ? -b : b, &rest);
    if (remainder) *remainder = dividend < 0 ? -rest : rest;
    return (dividend < 0) != (divisor < 0) ? -quotient : quotient;
}

int64_t __divdi3(int64_t dividend, int64_t divisor) { return __divmoddi4(dividend, divisor, 0); }

int64_t __moddi3(int64_t dividend, int64_t divisor) {
    int64_t remainder;
    __divmoddi4(dividend, divisor, &remainder);
    return remainder;
}
