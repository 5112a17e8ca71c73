"""When a file last changed in any way. Unlike its date, no program sets that back."""

import os
import sys

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    _FILE_BASIC_INFO = 0  # the times of creation, access, writing and change, and the attributes
    _information = ctypes.WinDLL("kernel32").GetFileInformationByHandleEx
    _information.argtypes = wintypes.HANDLE, ctypes.c_int, wintypes.LPVOID, wintypes.DWORD

    def change_time(path: str, status: os.stat_result) -> int:
        """Return NTFS's change time, or 0. Here ``st_ctime`` is when the file was made."""
        times = (ctypes.c_int64 * 5)()
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except OSError:  # reading it will say why
            return 0
        _information(
            msvcrt.get_osfhandle(descriptor), _FILE_BASIC_INFO, times, ctypes.sizeof(times)
        )
        os.close(descriptor)
        return times[3]

else:

    def change_time(path: str, status: os.stat_result) -> int:
        """Return the time at which the file's inode last changed."""
        return status.st_ctime_ns
