"""The samplers' hot loops: multi-spin coding, SIMD lanes and CUDA."""
