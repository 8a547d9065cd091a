// Arithmetic modulo 2^64, on a GPU that has 64-bit integers.

alias Word = u64;
alias Quad = vec4<u64>;

fn quad(a: Word, b: Word, c: Word, d: Word) -> Quad {
    return Quad(a, b, c, d);
}

fn lane(words: Quad, index: u32) -> Word {
    return words[index];
}

fn add(a: Word, b: Word) -> Word {
    return a + b;
}

fn multiply_add(sum: Quad, a: Word, b: Quad) -> Quad {
    return sum + a * b;
}
