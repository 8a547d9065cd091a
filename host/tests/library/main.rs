//! The library, as a program uses it.

mod averaging;
mod committee;
mod messages;
mod mpc;
mod onnx;
mod paillier;
mod repository;
mod safeguards;
mod scales;
mod tensor;
