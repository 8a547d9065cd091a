// Each workgroup signs off, since a driver may drop a dispatch without a word.

@group(0) @binding(7) var<storage, read_write> workgroups_done: atomic<u32>;

fn sign_off(local_index: u32) {
    workgroupBarrier();
    if local_index == 0u {
        atomicAdd(&workgroups_done, 1u);
    }
}
