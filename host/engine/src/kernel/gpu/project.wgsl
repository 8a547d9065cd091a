// sums += matrix * shares modulo 2^32. An invocation has one row, four shares and a run of columns.

// A group is four columns: one byte of the matrix for each row, and one vec4u of each share.
struct Params { groups: u32, groups_per_run: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> matrix: array<u32>;
@group(0) @binding(2) var<storage, read> shares: array<vec4u>;
@group(0) @binding(3) var<storage, read_write> sums: array<atomic<u32>>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) job: vec3u, @builtin(local_invocation_index) row: u32) {
    let start = job.x * params.groups_per_run;
    let first_share = 4u * job.y;
    var sum = vec4u();
    for (var group = start; group < min(start + params.groups_per_run, params.groups); group++) {
        let bits = vec4u(matrix[64u * group + row / 4u] >> (8u * (row % 4u))) >> vec4u(0u, 2u, 4u, 6u);
        let entries = (bits & vec4u(1u)) - ((bits >> vec4u(1u)) & vec4u(1u));
        let at = first_share * params.groups + group;
        sum += vec4u(
            dot(entries, shares[at]),
            dot(entries, shares[at + params.groups]),
            dot(entries, shares[at + 2u * params.groups]),
            dot(entries, shares[at + 3u * params.groups]),
        );
    }
    for (var i = 0u; i < 4u; i++) {
        atomicAdd(&sums[256u * (first_share + i) + row], sum[i]);
    }
    sign_off(row);
}
