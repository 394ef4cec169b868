// silu(gate) * up, and its derivatives, for a float or a vector.

#define SIGMOID(gate) (1.0 / (1.0 + exp(min(-(gate), 80.0))))
#define SWIGLU(gate, up) ((gate) * SIGMOID(gate) * (up))
#define SWIGLU_BY_UP(gate) ((gate) * SIGMOID(gate))
#define SWIGLU_BY_GATE(gate, up) ((up) * SIGMOID(gate) * (1.0 + (gate) * (1.0 - SIGMOID(gate))))
