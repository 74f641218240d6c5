//! The calls to Windows that the standard library does not offer. This is the only unsafe code.
#![expect(unsafe_code, reason = "there is no safe way to make these calls")]

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::time::{Duration, SystemTime};

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT,
    FILE_READ_ATTRIBUTES, FileBasicInfo, GetFileInformationByHandle, GetFileInformationByHandleEx,
};

/// Windows counts steps of 100 ns from the year 1601.
const UNIX_EPOCH_TICKS: i64 = 116_444_736_000_000_000;
/// Handles are multiples of four, given out from the lowest up.
const MAX_INHERITED_HANDLE: usize = 16 * 1024;

/// Opens a file, a folder or a link itself, without getting in any other program's way.
pub(super) fn open_for_metadata(path: &Path) -> io::Result<File> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    File::options().access_mode(FILE_READ_ATTRIBUTES).custom_flags(flags).open(path)
}

pub(super) fn change_time(file: &File) -> Option<SystemTime> {
    let mut info = FILE_BASIC_INFO::default();
    let size = size_of_val(&info) as u32;
    // SAFETY: The handle is open, and the buffer has the type and the size that this class asks for.
    let done =
        unsafe { GetFileInformationByHandleEx(file.as_raw_handle(), FileBasicInfo, (&raw mut info).cast(), size) };
    let ticks = u64::try_from(info.ChangeTime.checked_sub(UNIX_EPOCH_TICKS)?).ok().filter(|_| done != 0)?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(ticks.checked_mul(100)?))
}

pub(super) fn file_index(file: &File) -> Option<u64> {
    let mut info = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: The handle is open, and the buffer is of the type that the call fills.
    let done = unsafe { GetFileInformationByHandle(file.as_raw_handle(), &raw mut info) };
    let index = u64::from(info.nFileIndexHigh) << 32 | u64::from(info.nFileIndexLow);
    (done != 0 && index != 0).then_some(index)
}

/// Keeps our children from inheriting the handles that we have inherited, but for those that a command is given.
///
/// A child that outlives us would otherwise hold the pipes of our callers open, and they would wait for it.
pub fn keep_handles_from_children() {
    let standard = [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()];
    let possible = (4..=MAX_INHERITED_HANDLE).step_by(4).map(std::ptr::without_provenance_mut);
    for handle in possible.chain(standard) {
        // SAFETY: This only clears a flag, and does nothing for a number that is no handle.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}
