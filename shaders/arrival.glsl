// Sums across workgroups without float atomics: each leaves its part, and the last to arrive adds
// the parts in a fixed order.

layout(binding = PARTIALS_BINDING) coherent buffer partials_block { vec4 partials[]; };
layout(binding = COUNTERS_BINDING) coherent buffer counters_block { uint counters[]; };

shared bool arrived_last;

// Every invocation calls this after writing its partials. The counter ends at zero again.
bool last_to_arrive(uint counter, uint parts)
{
    memoryBarrierBuffer();
    barrier();
    if (THREAD == 0) {
        memoryBarrierBuffer();
        arrived_last = atomicAdd(counters[counter], 1u ATOMIC_SCOPE) == parts - 1;
        if (arrived_last)
            counters[counter] = 0;
        memoryBarrierBuffer();
    }
    barrier();
    memoryBarrierBuffer();
    return arrived_last;
}
