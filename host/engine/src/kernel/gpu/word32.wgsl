// Arithmetic modulo 2^64 in 32-bit halves, on a GPU that has nothing wider.

alias Word = vec2u;

struct Quad { low: vec4u, high: vec4u }

fn quad(a: Word, b: Word, c: Word, d: Word) -> Quad {
    return Quad(vec4u(a.x, b.x, c.x, d.x), vec4u(a.y, b.y, c.y, d.y));
}

fn lane(words: Quad, index: u32) -> Word {
    return Word(words.low[index], words.high[index]);
}

fn add(a: Word, b: Word) -> Word {
    return ring_add(64u, a, b);
}

fn multiply_add(sum: Quad, a: Word, b: Quad) -> Quad {
    // WGSL has no wide product either, so the top half of a.x * b.low comes from 16-bit pieces.
    let a0 = a.x & 0xffffu;
    let a1 = a.x >> 16u;
    let b0 = b.low & vec4u(0xffffu);
    let b1 = b.low >> vec4u(16u);
    let first = a1 * b0 + ((a0 * b0) >> vec4u(16u));
    let second = a0 * b1 + (first & vec4u(0xffffu));
    let top = a1 * b1 + (first >> vec4u(16u)) + (second >> vec4u(16u));

    let low = sum.low + a.x * b.low;
    return Quad(low, sum.high + top + a.x * b.high + a.y * b.low + vec4u(low < sum.low));
}
