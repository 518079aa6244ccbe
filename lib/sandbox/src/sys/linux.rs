use std::ffi::{c_int, c_long, c_void};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use socket2::{Domain, Socket};

pub type Descriptor = OwnedFd;

pub fn is_root() -> bool {
    // SAFETY: takes no pointers.
    unsafe { libc::geteuid() == 0 }
}

pub fn kill(process: u32) {
    // SAFETY: takes no pointers.
    unsafe { libc::kill(process.cast_signed(), libc::SIGKILL) };
}

fn checked(result: impl Into<c_long>) -> io::Result<c_int> {
    match result.into() {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as c_int),
    }
}

/// A file with no name, ready to be read.
pub fn memory_file(content: &[u8]) -> io::Result<File> {
    // SAFETY: the name is a C string, and the new descriptor has no other owner.
    let mut file = unsafe {
        File::from_raw_fd(checked(libc::memfd_create(c"sandbox".as_ptr(), libc::MFD_CLOEXEC))?)
    };
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

/// Takes from a command what bubblewrap would pass on: the files that we inherited ourselves,
/// and abstract Unix sockets, which come with the machine's network.
pub fn restrict(command: &mut Command) -> io::Result<()> {
    let open = fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<RawFd> = open.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    let scope = abstract_socket_scope();
    let in_child = move || {
        // SAFETY: the calls take no pointers.
        unsafe {
            for descriptor in open.iter().filter(|it| **it > libc::STDERR_FILENO) {
                libc::fcntl(*descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64))?;
            if let Some(scope) = &scope {
                checked(libc::syscall(libc::SYS_landlock_restrict_self, scope.as_raw_fd(), 0))?;
            }
        }
        Ok(())
    };
    // SAFETY: the closure makes system calls only, and allocates nothing.
    unsafe { command.pre_exec(in_child) };
    Ok(())
}

/// A Landlock rule against the abstract sockets of other processes. It takes Linux 6.12.
fn abstract_socket_scope() -> Option<OwnedFd> {
    const SCOPE_ABSTRACT_UNIX_SOCKET: u64 = 1;
    // `landlock_ruleset_attr`: files, network, scopes.
    let rules = [0, 0, SCOPE_ABSTRACT_UNIX_SOCKET];
    // SAFETY: the size is that of `rules`, and the new descriptor has no other owner.
    unsafe {
        let made = libc::syscall(libc::SYS_landlock_create_ruleset, &rules, size_of_val(&rules), 0);
        Some(OwnedFd::from_raw_fd(checked(made).ok()?))
    }
}

/// Lets this command, and no other, inherit a file. Returns its number there.
pub fn inherit(command: &mut Command, file: OwnedFd) -> RawFd {
    let number = file.as_raw_fd();
    // SAFETY: the closure owns the descriptor, and makes one system call with no pointers.
    unsafe {
        command.pre_exec(move || checked(libc::fcntl(file.as_raw_fd(), libc::F_SETFD, 0)).map(drop))
    };
    number
}

/// A seccomp program against what no namespace confines: sockets to the hypervisor, through which
/// WSL starts Windows programs, and the kernel's keyrings. io_uring and the calls of another
/// architecture would be ways around it.
pub fn system_call_filter() -> Vec<u8> {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    const ARCHITECTURE: u32 = match () {
        () if cfg!(target_arch = "x86_64") => 0xc000_003e,
        () if cfg!(target_arch = "aarch64") => 0xc000_00b7,
        () if cfg!(target_arch = "riscv64") => 0xc000_00f3,
        () => 0,
    };
    const FIRST_X32_CALL: u32 = 0x4000_0000;
    // Offsets into `seccomp_data`.
    let [number, architecture, first_argument] =
        [0, 4, 16].map(|offset| (BPF_LD | BPF_W | BPF_ABS, 0, 0, offset));
    let allow = (BPF_RET, 0, 0, libc::SECCOMP_RET_ALLOW);
    let fail = |error: c_int| (BPF_RET, 0, 0, libc::SECCOMP_RET_ERRNO | error.cast_unsigned());
    // Each guards the one instruction after it.
    let when = |test, value| (BPF_JMP | test, 0_u8, 1_u8, value);
    let unless = |value| (BPF_JMP | BPF_JEQ, 1, 0, value);

    let mut program = vec![architecture, unless(ARCHITECTURE), fail(libc::ENOSYS)];
    program.extend([number, when(BPF_JGE, FIRST_X32_CALL), fail(libc::ENOSYS)]);
    for call in
        [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key]
    {
        program.extend([when(BPF_JEQ, call as u32), fail(libc::ENOSYS)]);
    }
    program.extend([unless(libc::SYS_socket as u32), allow, first_argument]);
    program.extend([when(BPF_JEQ, libc::AF_VSOCK as u32), fail(libc::EAFNOSUPPORT), allow]);

    let encode = |(code, if_true, if_false, value): (u32, u8, u8, u32)| {
        [&(code as u16).to_ne_bytes()[..], &[if_true, if_false], &value.to_ne_bytes()].concat()
    };
    program.into_iter().flat_map(encode).collect()
}

/// A TCP socket that belongs to another process's network namespace.
///
/// A process with threads cannot enter a user namespace. So a helper does, which shares our memory
/// and descriptors, makes the socket and is gone.
pub fn socket_in_network_of(process: u32, domain: Domain) -> io::Result<Socket> {
    const HELPER_STACK_BYTES: usize = 64 << 10;
    struct Job {
        owner: OwnedFd,
        network: File,
        domain: c_int,
        socket: io::Result<RawFd>,
    }

    extern "C" fn helper(job: *mut c_void) -> c_int {
        // SAFETY: the job's owner is suspended until we exit, and the calls take no pointers.
        unsafe {
            let job = &mut *job.cast::<Job>();
            let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC;
            job.socket = checked(libc::setns(job.owner.as_raw_fd(), libc::CLONE_NEWUSER))
                .and_then(|_| checked(libc::setns(job.network.as_raw_fd(), libc::CLONE_NEWNET)))
                .and_then(|_| checked(libc::socket(job.domain, kind, 0)));
        }
        0
    }

    let network = File::open(format!("/proc/{process}/ns/net"))?;
    // SAFETY: the request takes no pointer, and the new descriptor has no other owner.
    let owner = unsafe {
        OwnedFd::from_raw_fd(checked(libc::ioctl(network.as_raw_fd(), libc::NS_GET_USERNS))?)
    };
    let socket = Err(ErrorKind::Interrupted.into());
    let mut job = Job { owner, network, domain: domain.into(), socket };
    let mut stack = Vec::<u128>::with_capacity(HELPER_STACK_BYTES / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::SIGCHLD;
    // SAFETY: `CLONE_VFORK` suspends this thread until the helper has exited, so the stack and the
    // job outlive it. The socket that it leaves in our table has no other owner.
    unsafe {
        let helper = checked(libc::clone(helper, top.cast(), flags, (&raw mut job).cast()))?;
        libc::waitpid(helper, std::ptr::null_mut(), 0);
        Ok(Socket::from_raw_fd(job.socket?))
    }
}

/// Makes `root/below` a symlink to `target`, and follows no symlink below `root` on the way: a
/// running server may be changing that folder. A file of the server's there is renamed.
pub fn place_symlink(root: &Path, below: &Path, target: &Path) -> io::Result<()> {
    let within = |folder: &File| PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
    let clear = |path: &Path| match fs::symlink_metadata(path) {
        Ok(found) if found.is_symlink() => fs::remove_file(path),
        Ok(_) => fs::rename(path, path.with_added_extension("replaced")),
        Err(_) => Ok(()),
    };
    // Another start of the same server may be a step ahead.
    let or_done = |outcome: io::Result<()>| match outcome {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    };
    let mut folder = File::open(root)?;
    for name in below.parent().unwrap_or(below) {
        let path = within(&folder).join(name);
        if fs::symlink_metadata(&path).is_ok_and(|it| !it.is_dir()) {
            clear(&path)?;
        }
        or_done(fs::create_dir(&path))?;
        let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
        folder = File::options().read(true).custom_flags(flags).open(path)?;
    }
    let link = within(&folder).join(below.file_name().unwrap_or_default());
    match fs::symlink_metadata(&link) {
        Ok(_) if fs::read_link(&link).is_ok_and(|it| it == target) => return Ok(()),
        Ok(_) => clear(&link)?,
        Err(_) => {}
    }
    or_done(symlink(target, link))
}
