"""Validation of an export's name, which is its files' stem and its symbols' prefix."""

import re

C_KEYWORDS = """
    alignas alignof auto bool break case char const constexpr continue default do double else enum
    extern false float for goto if inline int long nullptr register restrict return short signed
    sizeof static static_assert struct switch thread_local true typedef typeof typeof_unqual union
    unsigned void volatile while
"""
# With the output directory on the include path, NAME.h would shadow the header of that name.
# In order: ISO C, POSIX, glibc and musl, other C libraries, and compilers.
SYSTEM_HEADERS = r"""
    assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdalign
    stdarg stdatomic stdbit stdbool stdckdint stdcountof stddef stdint stdio stdlib stdnoreturn
    string tgmath threads time uchar wchar wctype

    aio cpio devctl dirent dlfcn endian fcntl fmtmsg fnmatch ftw glob grp iconv langinfo libgen
    libintl monetary mqueue ndbm netdb nl_types poll pthread pwd regex sched search semaphore spawn
    strings stropts syslog tar termios ulimit unistd utime utmpx wordexp

    aliases alloca ar argp argz byteswap crypt elf envz err error execinfo features fpu_control
    fstab fts gconv getopt gshadow ieee754 ifaddrs lastlog link malloc mcheck memory mntent nss
    obstack paths printf proc_service pty re_comp regexp resolv sgtty shadow stab stdio_ext syscall
    sysexits termio thread_db ttyent ucontext utmp values wait

    availability conio corecrt crtdefs direct ieeefp io newlib process reent windows xlocale

    arm_neon cpuid \w*intrin mm_malloc omp quadmath stdfix syslimits unwind varargs
"""
LIBRARY_PREFIXES = r"(hf|hintfast|libhintfast)(_\w*)?"


def check_export_name(name: str) -> None:
    """Raise unless `name` is a C identifier that collides with neither libc nor libhintfast."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r}.")
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(
            f"name is {name!r}, but must be a C identifier: an ASCII letter, followed by ASCII "
            "letters, digits and underscores."
        )
    # Case is ignored, because macros use the name in capitals and some file systems ignore case.
    if name in C_KEYWORDS.split():
        problem = "is a C keyword"
    elif re.fullmatch("|".join(SYSTEM_HEADERS.split()), name, re.IGNORECASE):
        problem = f"would shadow the system header <{name.lower()}.h>"
    elif re.fullmatch(LIBRARY_PREFIXES, name, re.IGNORECASE):
        problem = "is reserved for the header and the symbols of libhintfast"
    else:
        return
    raise ValueError(f"name is {name!r}, which {problem}. Use another, such as 'model_{name}'.")
