//! A wgpu device, with its failures turned into errors.

use std::cell::Cell;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use wgpu::{Buffer, BufferUsages, ComputePipeline, DeviceType, SubmissionIndex};

use crate::kernel::GpuError;

/// No single submission comes near this, even in software.
const TIMEOUT: Duration = Duration::from_secs(120);

/// As in `receipt.wgsl`.
const RECEIPT_BINDING: u32 = 7;

fn failed(cause: impl ToString) -> GpuError {
    GpuError::Failed(cause.to_string())
}

/// Which adapters may be opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Accept {
    Hardware,
    /// Also a software renderer such as lavapipe, if there is nothing better.
    Any,
}

/// Counts the workgroups that lead to one result: those that were sent, and those that ran.
pub struct Receipt {
    sent: Cell<u32>,
    done: Buffer,
}

pub struct Device {
    pub name: String,
    pub has_u64: bool,
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// wgpu reports most errors by callback. The first one condemns the device.
    failure: Arc<OnceLock<String>>,
    /// Which dispatch from now to drop in silence, as a driver may.
    #[cfg(test)]
    pub drop_dispatch: std::sync::atomic::AtomicI64,
}

impl Device {
    pub fn open(accept: Accept) -> Result<Self, GpuError> {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        descriptor.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(descriptor);
        let adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
        let ranked = adapters.into_iter().filter_map(|adapter| {
            let rank = match adapter.get_info().device_type {
                DeviceType::DiscreteGpu => 0,
                DeviceType::IntegratedGpu => 1,
                _ if accept == Accept::Hardware => return None,
                DeviceType::VirtualGpu | DeviceType::Other => 2,
                DeviceType::Cpu => 3,
            };
            Some((rank, adapter))
        });
        let (_, adapter) = ranked.min_by_key(|(rank, _)| *rank).ok_or(GpuError::NotFound)?;
        let required_features = adapter.features() & wgpu::Features::SHADER_INT64;
        let request = adapter
            .request_device(&wgpu::DeviceDescriptor { required_features, ..Default::default() });
        let (device, queue) = pollster::block_on(request).map_err(failed)?;

        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| {
            on_error.get_or_init(|| error.to_string());
        }));
        device.set_device_lost_callback(move |reason, message| {
            on_loss.get_or_init(|| format!("the device was lost ({reason:?}) {message}"));
        });
        let info = adapter.get_info();
        Ok(Self {
            name: info.name,
            has_u64: !required_features.is_empty(),
            device,
            queue,
            failure,
            #[cfg(test)]
            drop_dispatch: 0.into(),
        })
    }

    pub fn compile(&self, shader: &str) -> Result<ComputePipeline, GpuError> {
        let source = [include_str!("ring.wgsl"), include_str!("receipt.wgsl"), shader].concat();
        let source = wgpu::ShaderSource::Wgsl(source.into());
        let module =
            self.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: Some("main"),
            compilation_options: Default::default(),
            cache: None,
        });
        self.check().map(|()| pipeline)
    }

    /// A storage buffer of zeros.
    pub fn zeros(&self, len: usize) -> Buffer {
        self.buffer(len, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    /// A storage buffer that holds `bytes`, padded with zeros.
    pub fn upload(&self, bytes: &[u8]) -> Buffer {
        let buffer = self.zeros(bytes.len());
        // Copies come in whole 32-bit words.
        let (words, rest) = bytes.split_at(bytes.len() / 4 * 4);
        self.queue.write_buffer(&buffer, 0, words);
        if !rest.is_empty() {
            let mut last = [0; 4];
            last[..rest.len()].copy_from_slice(rest);
            self.queue.write_buffer(&buffer, words.len() as u64, &last);
        }
        buffer
    }

    pub fn receipt(&self) -> Receipt {
        Receipt { sent: Cell::new(0), done: self.zeros(4) }
    }

    /// Queues one dispatch, with `params` at binding 0 and `buffers` after it.
    pub fn dispatch(
        &self,
        receipt: &Receipt,
        pipeline: &ComputePipeline,
        params: &[u32],
        buffers: &[&Buffer],
        [x, y]: [u32; 2],
    ) -> Result<SubmissionIndex, GpuError> {
        let uniform =
            self.buffer(size_of_val(params), BufferUsages::UNIFORM | BufferUsages::COPY_DST);
        self.queue.write_buffer(&uniform, 0, bytemuck::cast_slice(params));
        let entries: Vec<_> = (0..)
            .zip([&uniform].into_iter().chain(buffers.iter().copied()))
            .chain([(RECEIPT_BINDING, &receipt.done)])
            .map(|(binding, buffer)| wgpu::BindGroupEntry {
                binding,
                resource: buffer.as_entire_binding(),
            })
            .collect();
        let bindings = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &entries,
        });
        let mut commands = self.device.create_command_encoder(&Default::default());
        let mut pass = commands.begin_compute_pass(&Default::default());
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        receipt.sent.update(|sent| sent.wrapping_add(x * y));
        #[cfg(test)]
        let y = y * u32::from(
            self.drop_dispatch.fetch_sub(1, std::sync::atomic::Ordering::Relaxed) != 1,
        );
        pass.dispatch_workgroups(x, y, 1);
        drop(pass);
        self.submit(commands)
    }

    pub fn finish_uploads(&self) -> Result<(), GpuError> {
        self.wait(self.submit(self.device.create_command_encoder(&Default::default()))?)
    }

    pub fn wait(&self, submission: SubmissionIndex) -> Result<(), GpuError> {
        let wait =
            wgpu::PollType::Wait { submission_index: Some(submission), timeout: Some(TIMEOUT) };
        self.device.poll(wait).map_err(failed)?;
        self.check()
    }

    /// Shows `buffer` to `read`, only if every workgroup on the `receipt` has run.
    pub fn read<T>(
        &self,
        receipt: &Receipt,
        buffer: &Buffer,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, GpuError> {
        let len = buffer.size() as usize;
        let staging = self.buffer(len + 4, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let mut commands = self.device.create_command_encoder(&Default::default());
        commands.copy_buffer_to_buffer(buffer, 0, &staging, 0, buffer.size());
        commands.copy_buffer_to_buffer(&receipt.done, 0, &staging, buffer.size(), 4);
        let submission = self.submit(commands)?;
        let (sender, mapped) = mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        self.wait(submission)?;
        // Another thread's poll may be the one that runs the callback.
        mapped.recv_timeout(TIMEOUT).map_err(failed)?.map_err(failed)?;
        let bytes = staging.get_mapped_range(..).map_err(failed)?;
        match bytes[len..].starts_with(&receipt.sent.get().to_le_bytes()) {
            true => Ok(read(&bytes[..len])),
            false => Err(failed("it left work undone, and reported no error")),
        }
    }

    fn submit(&self, commands: wgpu::CommandEncoder) -> Result<SubmissionIndex, GpuError> {
        let submission = self.queue.submit([commands.finish()]);
        self.check()?;
        submission.ok_or_else(|| failed("it accepts no more work"))
    }

    /// Sizes are padded so that a shader can work on whole 16-byte rows.
    fn buffer(&self, len: usize, usage: BufferUsages) -> Buffer {
        let size = len.max(1).next_multiple_of(16) as u64;
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    fn check(&self) -> Result<(), GpuError> {
        self.failure.get().map_or(Ok(()), |cause| Err(failed(cause.trim())))
    }

    #[cfg(test)]
    pub fn destroy(&self) {
        self.device.destroy();
    }
}
