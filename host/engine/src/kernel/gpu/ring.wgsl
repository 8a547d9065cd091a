// Ring addition on 32-bit words, shared by the shaders. 64-bit integers are optional in wgpu.

// Adds eight bytes: four 16-bit words, two 32-bit words or one 64-bit word.
fn ring_add(bits: u32, a: vec2u, b: vec2u) -> vec2u {
    let sum = a + b;
    if bits == 16u {
        // Takes back the carry from each low half, which shows in bit 16.
        return sum - ((a ^ b ^ sum) & vec2u(0x10000u));
    }
    if bits == 64u {
        return vec2u(sum.x, sum.y + u32(sum.x < a.x));
    }
    return sum;
}
