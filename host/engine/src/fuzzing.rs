//! What the fuzz targets need beyond the public API. Only cargo-fuzz builds it.

/// Reads the orders that a dealer is sent, and writes them again.
pub fn orders(bytes: &[u8]) -> Option<Vec<u8>> {
    let orders = crate::mpc::read_orders(bytes)?;
    orders.iter().for_each(|(_, order)| _ = (order.rounds(), order.values()));
    postcard::to_allocvec(&(hushsum_core::wire::VERSION, orders)).ok()
}

/// The same for a message between a client and a party.
pub fn client_message(bytes: &[u8]) -> Option<Vec<u8>> {
    let message: crate::onnx::Message<'_> = hushsum_core::wire::decode(bytes).ok()?;
    postcard::to_allocvec(&(hushsum_core::wire::VERSION, message)).ok()
}
