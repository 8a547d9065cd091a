//! Other processes: starting them, ending them, and what they have used.

use std::io;
use std::process::{Child, Command};
use std::sync::OnceLock;

/// What this executable needs before the command's own arguments, as Python does.
pub static LEADING: OnceLock<&[&str]> = OnceLock::new();

/// Another `hushsum`.
pub fn own_command() -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(LEADING.get().copied().unwrap_or_default());
    Ok(command)
}

/// A child that is killed when this is dropped.
pub struct Owned(pub Child);

impl Drop for Owned {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// A command line as the user's shell would run it.
#[cfg(not(windows))]
pub fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]);
    command
}

/// cmd.exe does not read the escapes that an ordinary argument would get.
#[cfg(windows)]
pub fn shell(line: &str) -> Command {
    use std::os::windows::process::CommandExt;
    let mut command = Command::new("cmd");
    command.args(["/S", "/C"]).raw_arg(format!("\"{line}\""));
    command
}

/// Its CPU time, and the most that it has had resident. Only Linux says.
#[cfg(target_os = "linux")]
pub fn usage(process: u32) -> Option<(f64, u64)> {
    let process = procfs::process::Process::new(process.try_into().ok()?).ok()?;
    let (stat, kibibytes) = (process.stat().ok()?, process.status().ok()?.vmhwm?);
    Some(((stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64, kibibytes << 10))
}

#[cfg(not(target_os = "linux"))]
pub fn usage(_: u32) -> Option<(f64, u64)> {
    None
}
