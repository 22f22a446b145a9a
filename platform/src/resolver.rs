//! Name lookup in a statically linked program.

/// Has host names looked up in `/etc/hosts` and then DNS, whatever `/etc/nsswitch.conf` says.
///
/// glibc loads every other source as a shared library, which was built for the host's own glibc and
/// can crash a program that carries a different one. With other C libraries this does nothing.
///
/// # Safety
///
/// No other thread may be running.
#[doc(hidden)]
pub unsafe fn use_built_in_resolver() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::{c_char, c_int};

        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
        }
        // SAFETY: the signature is that of <nss.h>, both strings end in NUL and last for ever, and
        // no other thread is looking a name up. On failure the host's setting stays in force.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}
