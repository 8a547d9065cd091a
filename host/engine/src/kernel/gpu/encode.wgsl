// The encoder of `hushsum_core::encode`, two values in each invocation. A 64-bit number is a
// vec2u, low half first. No floats appear, since GPUs may flush subnormals and round their own way.

struct Params {
    sign_bit: vec2u,
    max_unclipped: vec2u,
    max_finite: vec2u,
    value_bytes: u32,
    // 0 for an integer type.
    fraction_bits: u32,
    exponent: i32,
    clip_mantissa: u32,
    clip_exponent: i32,
    weight: u32,
    ring_bits: u32,
    pairs: u32,
    stochastic: u32,
    first_dither: u32,
}
struct Output { clipped: atomic<u32>, not_finite: atomic<u32>, words: array<u32> }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> values: array<u32>;
@group(0) @binding(2) var<storage, read_write> output: Output;
@group(0) @binding(3) var<storage, read> dither: array<u32>;

var<workgroup> clipped_here: atomic<u32>;
var<workgroup> not_finite_here: atomic<u32>;

fn add(a: vec2u, b: vec2u) -> vec2u {
    return ring_add(64u, a, b);
}

fn negate_if(negative: bool, x: vec2u) -> vec2u {
    return select(x, add(~x, vec2u(1u, 0u)), negative);
}

fn less(a: vec2u, b: vec2u) -> bool {
    return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x));
}

fn multiply(a: u32, b: u32) -> vec2u {
    let x = vec2u(a & 0xffffu, a >> 16u);
    let y = vec2u(b & 0xffffu, b >> 16u);
    let middle = x * y.yx;
    let outer = add(x * y, vec2u(middle.x << 16u, middle.x >> 16u));
    return add(outer, vec2u(middle.y << 16u, middle.y >> 16u));
}

// floor(limbs * 2^by) mod 2^32
fn window(limbs: vec3u, by: i32) -> u32 {
    let left = vec3u(vec3i(by, by + 32, by + 64));
    let right = vec3u(0u) - left;
    let parts = select(vec3u(0u), limbs << left, left < vec3u(32u))
        | select(vec3u(0u), limbs >> right, right < vec3u(32u));
    return parts.x | parts.y | parts.z;
}

fn load(index: u32) -> vec2u {
    let at = index * params.value_bytes;
    if params.value_bytes == 8u {
        return vec2u(values[at / 4u], values[at / 4u + 1u]);
    }
    return vec2u(extractBits(values[at / 4u], 8u * (at % 4u), 8u * params.value_bytes), 0u);
}

fn encode(index: u32) -> vec2u {
    let bits = load(index);
    let sign = bits & params.sign_bit;
    let negative = (sign.x | sign.y) != 0u;
    var magnitude = bits ^ sign;
    var mantissa: vec2u;
    var exponent = params.exponent;
    if params.fraction_bits == 0u {
        // In two's complement the sign bit counts negatively.
        magnitude = negate_if(negative, add(magnitude, negate_if(true, sign)));
        mantissa = magnitude;
    } else {
        let point = i32(params.fraction_bits);
        let field = max(window(vec3u(magnitude, 0u), -point), 1u);
        // Taking all but 1 from the stored exponent leaves the implicit leading bit.
        let taken = vec3u(field - 1u, 0u, 0u);
        mantissa = magnitude - vec2u(window(taken, point), window(taken, point - 32));
        exponent += i32(field);
    }

    let clipped = less(params.max_unclipped, magnitude);
    atomicAdd(&clipped_here, u32(clipped));
    atomicAdd(&not_finite_here, u32(less(params.max_finite, magnitude)));
    mantissa = select(mantissa, vec2u(params.clip_mantissa, 0u), clipped);
    exponent = select(exponent, params.clip_exponent, clipped);

    let low = multiply(mantissa.x, params.weight);
    let limbs = vec3u(low.x, add(multiply(mantissa.y, params.weight), vec2u(low.y, 0u)));
    let whole = vec2u(window(limbs, exponent), window(limbs, exponent - 32));
    // Just under a half; a whole half if the integer is odd or lower bits break the tie.
    let lower = window(limbs, exponent + 64) | window(limbs, exponent + 96);
    var nudge = 0x7fffffffu + ((whole.x & 1u) | u32(lower != 0u));
    if params.stochastic != 0u {
        nudge = dither[params.first_dither + index];
    }
    let carry = u32(window(limbs, exponent + 32) + nudge < nudge);
    return negate_if(negative, add(whole, vec2u(carry, 0u)));
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let pair = id.x;
    if pair < params.pairs {
        let first = encode(2u * pair);
        let second = encode(2u * pair + 1u);
        switch params.ring_bits {
            case 16u: { output.words[pair] = (first.x & 0xffffu) | (second.x << 16u); }
            case 32u: {
                output.words[2u * pair] = first.x;
                output.words[2u * pair + 1u] = second.x;
            }
            default: {
                output.words[4u * pair] = first.x;
                output.words[4u * pair + 1u] = first.y;
                output.words[4u * pair + 2u] = second.x;
                output.words[4u * pair + 3u] = second.y;
            }
        }
    }
    workgroupBarrier();
    if local == 0u {
        atomicAdd(&output.clipped, atomicLoad(&clipped_here));
        atomicAdd(&output.not_finite, atomicLoad(&not_finite_here));
    }
    sign_off(local);
}
