//! `hushsum_layout` and `hushsum_task`

use core::ffi::{c_char, c_void};

use hushsum_core::floor::Floor;
use hushsum_core::frozen::Frozen;
use hushsum_core::keys::Credentials;
use hushsum_core::layout::{Layout, Role, Span};
use hushsum_core::task::{Task, UpdateKind};

use crate::context::{self, Context};
use crate::hash::hushsum_digest;
use crate::keys::{self, hushsum_keys};
use crate::pointer;
use crate::result::{
    HUSHSUM_ERROR_LAYOUT, HUSHSUM_ERROR_WEAKER_TASK, Outcome, hushsum_result, run,
};

/// A tensor that the collector's optimizer moves.
pub const HUSHSUM_TRAINED: u8 = 0;
/// A statistic or a counter. Push its value, also in a task of deltas: it is only averaged.
pub const HUSHSUM_BUFFER: u8 = 1;

/// The task wants the trained values minus the round's.
pub const HUSHSUM_DELTA: u32 = 0;
/// The task wants the trained values.
pub const HUSHSUM_WEIGHTS: u32 = 1;
/// The task wants the gradient of the loss.
pub const HUSHSUM_GRADIENT: u32 = 2;

/// One tensor of a layout.
#[repr(C)]
pub struct hushsum_tensor {
    /// The number of its values.
    pub len: u32,
    /// `HUSHSUM_TRAINED` or `HUSHSUM_BUFFER`.
    pub role: u8,
}

/// The order of a model's values, as `hushsum layout --c` writes it.
#[repr(C)]
#[allow(missing_docs, reason = "the names say it")]
pub struct hushsum_layout {
    pub digest: hushsum_digest,
    pub tensors: *const hushsum_tensor,
    pub count: usize,
}

/// How well the task that a device was given protects it, as `hushsum layout --c` writes it.
#[repr(C)]
pub struct hushsum_floor {
    /// The fewest devices in a sum.
    pub min_devices: u32,
    /// Each aggregator's noise, in ring units. With 0 there is none, and the rest does not count.
    pub sigma: u32,
    /// The norm bound, in ring units.
    pub norm_bound: u32,
    /// The most rounds that are released.
    pub max_rounds: u32,
    /// Whether the servers may check norms beside the noise.
    pub checked: u32,
    /// 1 if the device has one privacy budget for all tasks.
    pub turns: u32,
}

/// A tensor that no round trains, with its bytes as the model's file has them.
#[repr(C)]
#[allow(missing_docs, reason = "the names say it")]
pub struct hushsum_frozen {
    pub name: *const c_char,
    pub bytes: *const c_void,
    pub size: usize,
}

/// A checked task.
#[repr(C)]
pub struct hushsum_task {
    /// What to push for trained tensors: `HUSHSUM_DELTA`, `HUSHSUM_WEIGHTS` or `HUSHSUM_GRADIENT`.
    pub update: u32,
    /// The greatest weight of a report; 0 in a task without weights, where the weight is 1.
    pub max_weight: u32,
    opaque: hushsum_task_state,
}

/// The private part of a `hushsum_task`.
#[repr(C)]
pub struct hushsum_task_state {
    opaque: [usize; 36],
}

pub(crate) struct Checked {
    pub credentials: &'static Credentials,
    pub layout: Layout<'static>,
    pub task: Task<'static>,
}

impl Context for hushsum_task_state {
    type State = Checked;
    const KIND: usize = 0x4853_7461;
}

/// Checks that `bytes`, as they were fetched, are a sound task for this device and this layout.
/// `task` refers to `bytes`, `keys` and `layout` from then on. Call `hushsum_task_check_floor` next.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_task_check(
    task: *mut hushsum_task,
    bytes: *const u8,
    size: usize,
    keys: *const hushsum_keys,
    layout: *const hushsum_layout,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers, for as long as it uses the task.
    run(|| unsafe {
        pointer::output(task)?;
        // The bytes of an earlier task may just have been overwritten.
        context::clear(&raw mut (*task).opaque)?;
        let (credentials, layout) = (keys::credentials(keys)?, self::layout(layout)?);
        // Moving it out of the result would take another copy on the stack.
        let parsed = Task::parse(pointer::array(bytes, size)?);
        let parsed = parsed.as_ref().map_err(|&error| error)?;
        credentials.check_task(parsed)?;
        parsed.check_layout(&layout)?;
        (*task).max_weight = parsed.fields().max_weight;
        (*task).update = match parsed.fields().update {
            UpdateKind::Delta => HUSHSUM_DELTA,
            UpdateKind::Weights => HUSHSUM_WEIGHTS,
            UpdateKind::Gradient => HUSHSUM_GRADIENT,
            _ => return Err(crate::HUSHSUM_ERROR_BAD_TASK.into()),
        };
        context::begin(&raw mut (*task).opaque, Checked { credentials, layout, task: *parsed })
    })
}

/// Checks that `task` protects this device at least as well as `floor` says. If it does not, no report
/// can begin with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_task_check_floor(
    task: *mut hushsum_task,
    floor: *const hushsum_floor,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        let &hushsum_floor { min_devices, sigma, norm_bound, max_rounds, checked: check, turns } =
            pointer::one(floor)?;
        let floor = Floor {
            min_devices,
            sigma,
            norm_bound,
            max_rounds,
            is_checked: check != 0,
            has_turns: turns != 0,
        };
        if floor.check(&checked(task)?.task).is_ok() {
            return Ok(());
        }
        context::clear(&raw mut (*task).opaque)?;
        Err(HUSHSUM_ERROR_WEAKER_TASK.into())
    })
}

/// Checks that these are the frozen `tensors` that `task` was made with, in any order. If they are not, no report can
/// begin with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_task_check_frozen(
    task: *mut hushsum_task,
    tensors: *const hushsum_frozen,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        let outcome = frozen(tensors, count)?.check(&checked(task)?.task);
        outcome.or_else(|error| context::clear(&raw mut (*task).opaque).and(Err(error.into())))
    })
}

#[inline(always)]
pub(crate) unsafe fn frozen(tensors: *const hushsum_frozen, count: usize) -> Outcome<Frozen> {
    let mut frozen = Frozen::default();
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        for tensor in pointer::array(tensors, count)? {
            frozen.add(
                pointer::text(tensor.name)?,
                pointer::array(tensor.bytes.cast(), tensor.size)?,
            );
        }
    }
    Ok(frozen)
}

#[inline(always)]
pub(crate) unsafe fn checked<'a>(task: *const hushsum_task) -> Outcome<&'a Checked> {
    // SAFETY: the caller vouches for the pointer.
    unsafe { context::get(&pointer::one(task)?.opaque) }
}

#[inline(always)]
pub(crate) unsafe fn layout<'a>(layout: *const hushsum_layout) -> Outcome<Layout<'a>> {
    const { assert!(Role::Trained as u8 == HUSHSUM_TRAINED && Role::Buffer as u8 == HUSHSUM_BUFFER) };
    // SAFETY: the caller vouches for the pointers. A tensor with a valid role is laid out as a `Span`.
    unsafe {
        let &hushsum_layout { ref digest, tensors, count } = pointer::one(layout)?;
        let tensors = pointer::array(tensors, count)?;
        if tensors.iter().any(|tensor| tensor.role > HUSHSUM_BUFFER) {
            return Err(HUSHSUM_ERROR_LAYOUT.into());
        }
        Ok(Layout::new(
            digest.as_core(),
            core::slice::from_raw_parts(tensors.as_ptr().cast::<Span>(), count),
        )?)
    }
}
