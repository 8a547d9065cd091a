// sum += a * b modulo 2^64. A workgroup makes 64 by 64 words of the sum, and an invocation 4 by 4.
// `Word`, `Quad` and their arithmetic come from word64.wgsl or word32.wgsl.

struct Params { rows: u32, inner: u32, columns: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> a: array<Word>;
@group(0) @binding(2) var<storage, read> b: array<Word>;
@group(0) @binding(3) var<storage, read_write> sum: array<Word>;

const DEPTH = 16u;

// Together they fill the 16 KiB that every GPU has.
var<workgroup> a_tile: array<array<Word, DEPTH>, 64>;
var<workgroup> b_tile: array<array<Word, 64>, DEPTH>;

fn add_word(row: u32, column: u32, addend: Word) {
    if row < params.rows && column < params.columns {
        let at = row * params.columns + column;
        sum[at] = add(sum[at], addend);
    }
}

fn add_quad(row: u32, column: u32, words: Quad) {
    add_word(row, column, lane(words, 0u));
    add_word(row, column + 16u, lane(words, 1u));
    add_word(row, column + 32u, lane(words, 2u));
    add_word(row, column + 48u, lane(words, 3u));
}

// An invocation's rows and columns lie 16 apart, so neighbours read neighbouring words.
@compute @workgroup_size(16, 16)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let x = local.x;
    let y = local.y;
    let row = 64u * group.y + y;
    let column = 64u * group.x + x;
    var sum0 = Quad();
    var sum1 = Quad();
    var sum2 = Quad();
    var sum3 = Quad();
    for (var start = 0u; start < params.inner; start += DEPTH) {
        for (var i = 0u; i < 64u; i += 16u) {
            var from_a = Word();
            if row + i < params.rows && start + x < params.inner {
                from_a = a[(row + i) * params.inner + start + x];
            }
            var from_b = Word();
            if start + y < params.inner && column + i < params.columns {
                from_b = b[(start + y) * params.columns + column + i];
            }
            a_tile[y + i][x] = from_a;
            b_tile[y][x + i] = from_b;
        }
        workgroupBarrier();
        for (var k = 0u; k < DEPTH; k++) {
            let words = quad(b_tile[k][x], b_tile[k][x + 16u], b_tile[k][x + 32u], b_tile[k][x + 48u]);
            sum0 = multiply_add(sum0, a_tile[y][k], words);
            sum1 = multiply_add(sum1, a_tile[y + 16u][k], words);
            sum2 = multiply_add(sum2, a_tile[y + 32u][k], words);
            sum3 = multiply_add(sum3, a_tile[y + 48u][k], words);
        }
        workgroupBarrier();
    }
    add_quad(row, column, sum0);
    add_quad(row + 16u, column, sum1);
    add_quad(row + 32u, column, sum2);
    add_quad(row + 48u, column, sum3);
    sign_off(16u * y + x);
}
