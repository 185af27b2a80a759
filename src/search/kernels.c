#include "search/kernels.h"

const rt_kernel *rt_kernel_at(size_t index) {
    static const rt_kernel *const kernels[] = {
#if defined(__x86_64__)
        &rt_kernel_avx512,
        &rt_kernel_avx2,
#elif defined(__aarch64__)
        &rt_kernel_neon,
#endif
        &rt_kernel_portable
    };
    for (size_t i = 0; i < sizeof kernels / sizeof kernels[0]; i++) {
        if (kernels[i]->available() && index-- == 0) return kernels[i];
    }
    return NULL;
}
