// Adds ChaCha20 keystreams to a sum. An invocation takes one block (x) of a run of seeds (y),
// keeps its total in registers, and touches the sum only at the end.

struct Params { bits: u32, first_block: u32, blocks: u32, seeds: u32, seeds_per_run: u32 }
struct Seed { low: vec4u, high: vec4u }
// The four rows of a ChaCha20 state.
struct Block { a: vec4u, b: vec4u, c: vec4u, d: vec4u }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> seeds: array<Seed>;
@group(0) @binding(2) var<storage, read_write> sum: array<atomic<u32>>;

const CONSTANTS = vec4u(0x61707865u, 0x3320646eu, 0x79622d32u, 0x6b206574u);

fn rotate(x: vec4u, by: u32) -> vec4u {
    return (x << vec4u(by)) | (x >> vec4u(32u - by));
}

// A quarter round on each column.
fn columns(block: Block) -> Block {
    var x = block;
    x.a += x.b; x.d = rotate(x.d ^ x.a, 16u);
    x.c += x.d; x.b = rotate(x.b ^ x.c, 12u);
    x.a += x.b; x.d = rotate(x.d ^ x.a, 8u);
    x.c += x.d; x.b = rotate(x.b ^ x.c, 7u);
    return x;
}

fn double_round(block: Block) -> Block {
    let x = columns(block);
    let y = columns(Block(x.a, x.b.yzwx, x.c.zwxy, x.d.wxyz));
    return Block(y.a, y.b.wxyz, y.c.zwxy, y.d.yzwx);
}

// Calls rather than a loop, so that no driver has to decide on unrolling.
fn ten_rounds(x: Block) -> Block {
    return double_round(double_round(double_round(double_round(double_round(x)))));
}

fn add_row(bits: u32, a: vec4u, b: vec4u) -> vec4u {
    return vec4u(ring_add(bits, a.xy, b.xy), ring_add(bits, a.zw, b.zw));
}

fn add_block(bits: u32, x: Block, y: Block) -> Block {
    return Block(
        add_row(bits, x.a, y.a), add_row(bits, x.b, y.b),
        add_row(bits, x.c, y.c), add_row(bits, x.d, y.d),
    );
}

// Atomics have 32 bits. Each returns the old word, which shows the carry that this addition
// caused; the corrections commute, so their order does not matter.
fn commit_pair(at: u32, x: vec2u) {
    let old = vec2u(atomicAdd(&sum[at], x.x), atomicAdd(&sum[at + 1u], x.y));
    if params.bits != 32u {
        let correction = ring_add(params.bits, old, x) - (old + x);
        atomicAdd(&sum[at], correction.x);
        atomicAdd(&sum[at + 1u], correction.y);
    }
}

fn commit_row(at: u32, row: vec4u) {
    commit_pair(at, row.xy);
    commit_pair(at + 2u, row.zw);
}

// `bits` is a literal at each call, so the loop holds no test of it.
fn sum_run(bits: u32, counter: u32, first: u32, end: u32) -> Block {
    var total = Block();
    for (var i = first; i < end; i++) {
        let input = Block(CONSTANTS, seeds[i].low, seeds[i].high, vec4u(counter, 0u, 0u, 0u));
        total = add_block(bits, total, add_block(32u, input, ten_rounds(ten_rounds(input))));
    }
    return total;
}

fn add_run(id: vec3u) {
    let counter = params.first_block + id.x;
    let first = id.y * params.seeds_per_run;
    let end = min(first + params.seeds_per_run, params.seeds);
    var total: Block;
    switch params.bits {
        case 16u: { total = sum_run(16u, counter, first, end); }
        case 32u: { total = sum_run(32u, counter, first, end); }
        default: { total = sum_run(64u, counter, first, end); }
    }
    commit_row(16u * id.x, total.a);
    commit_row(16u * id.x + 4u, total.b);
    commit_row(16u * id.x + 8u, total.c);
    commit_row(16u * id.x + 12u, total.d);
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    if id.x < params.blocks {
        add_run(id);
    }
    sign_off(local);
}
