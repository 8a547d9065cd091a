// sum += addend, eight bytes in each invocation.

struct Params { bits: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> addend: array<vec2u>;
@group(0) @binding(2) var<storage, read_write> sum: array<vec2u>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    if id.x < arrayLength(&sum) {
        sum[id.x] = ring_add(params.bits, sum[id.x], addend[id.x]);
    }
    sign_off(local);
}
