//! The library, as a program uses it.

#[path = "../common/air.rs"]
mod air;
mod averaging;
#[path = "../common/chip.rs"]
mod chip;
mod client;
mod committee;
mod compact;
mod handover;
mod messages;
mod mpc;
mod onnx;
mod paillier;
mod patches;
mod radio;
#[path = "../common/radio_round.rs"]
mod radio_round;
mod repository;
mod safeguards;
mod scales;
mod tensor;
mod turns;
