// Reductions over a workgroup, in a fixed order. Every invocation calls them and gets the result.

shared vec2 subgroup_results[THREADS];

vec2 group_sum(vec2 value)
{
    value = subgroupAdd(value);
    barrier();
    if (subgroupElect())
        subgroup_results[gl_SubgroupID] = value;
    barrier();
    vec2 total = vec2(0);
    for (uint i = 0; i < gl_NumSubgroups; i++)
        total += subgroup_results[i];
    return total;
}

float group_max(float value)
{
    value = subgroupMax(value);
    barrier();
    if (subgroupElect())
        subgroup_results[gl_SubgroupID].x = value;
    barrier();
    for (uint i = 0; i < gl_NumSubgroups; i++)
        value = max(value, subgroup_results[i].x);
    return value;
}
