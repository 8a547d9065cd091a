//! A walk through a model's tensors, by their names.

use super::Spec;
use crate::Error;
use crate::layout::{Role, Span};

#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    /// In a spec, a zero follows it.
    pub name: &'a [u8],
    /// The bytes in a value, or 1 in a walk that counts values.
    pub unit: usize,
    pub len: usize,
    pub role: Role,
}

#[derive(Clone)]
pub struct Cursor<'a> {
    /// Both start after `current`.
    names: &'a [u8],
    spans: &'a [Span],
    counts_bytes: bool,
    current: Tensor<'a>,
    /// How much of it is done.
    pub at: usize,
}

impl<'a> Cursor<'a> {
    #[inline(never)]
    pub fn new(spec: &Spec<'a>, counts_bytes: bool) -> Self {
        Self { names: spec.names, spans: spec.layout.spans(), counts_bytes, ..Self::of_sum(&[], 0) }
    }

    pub fn of_sum(name: &'a [u8], len: usize) -> Self {
        let current = Tensor { name, unit: 1, len, role: Role::Buffer };
        Self { names: &[], spans: &[], counts_bytes: false, current, at: 0 }
    }

    /// The first tensor that is not done.
    #[inline(never)]
    pub fn tensor(&mut self) -> Option<Tensor<'a>> {
        while self.at == self.current.len {
            let (span, unit) = (self.spans.split_off_first()?, *self.names.split_off_first()?);
            let name = self.names.split_off(..self.names.iter().position(|&byte| byte == 0)?)?;
            self.names.split_off_first();
            let unit = if self.counts_bytes { 1 << (unit.trailing_zeros() % 4) } else { 1 };
            let len = (span.len as usize).saturating_mul(unit);
            (self.current, self.at) = (Tensor { name, unit, len, role: span.role }, 0);
        }
        Some(self.current)
    }

    /// The bytes of a model, if the spec has one name for each tensor.
    pub fn model_len(spec: &Spec<'a>) -> Result<u32, Error> {
        let (mut cursor, mut total) = (Self::new(spec, true), 0usize);
        while let Some(Tensor { len, .. }) = cursor.tensor() {
            (cursor.at, total) = (len, total.saturating_add(len));
        }
        let ends = spec.names.iter().filter(|&&byte| byte == 0).count();
        let is_whole = cursor.names.is_empty() && ends == spec.layout.spans().len();
        (is_whole && total < u32::MAX as usize).then_some(total as u32).ok_or(Error::LayoutSize)
    }
}
