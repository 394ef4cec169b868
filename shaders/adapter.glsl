// A or B, which is f32, on its way to the stage. For f16 it has a scale and a peak like a tensor's.

INPUT(adapter, LORA_ADAPTER, FORMAT_F32)
PEAK(adapter, PEAK_BINDING_2)
uint adapter_peak = 0;

float adapter_scale()
{
    return STAGES_HALVES ? SCALE(LORA_ADAPTER) : 1.0;
}

octet convert_adapter(octet raw)
{
    const floats8 values = unpack8(FORMAT_F32, raw);
    adapter_peak = raise_peak(raise_peak(adapter_peak, values[0]), values[1]);
    return pack8(STAGED_FORMAT, values * adapter_scale());
}

void record_adapter_peak()
{
    if (STAGES_HALVES)
        adapter_record(adapter_peak);
}
