"""When a file last changed in any way. Unlike its date, no program sets that back."""

import os
import sys

if sys.platform == "win32":
    import ctypes
    from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

    # A file that is opened only for its attributes is not scanned, or fetched from a cloud drive.
    _READ_ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING = 0x80, 7, 3
    _BASIC_INFO = 0  # the times of creation, access, writing and change, and the attributes
    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateFileW.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
    _kernel.CreateFileW.restype = HANDLE

    def change_time(path: str, status: os.stat_result) -> int:
        """Return NTFS's change time, or 0. Here ``st_ctime`` is when the file was made."""
        times = (ctypes.c_int64 * 5)()
        file = _kernel.CreateFileW(
            path, _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, 0, None
        )
        _kernel.GetFileInformationByHandleEx(HANDLE(file), _BASIC_INFO, times, ctypes.sizeof(times))
        _kernel.CloseHandle(HANDLE(file))
        return times[3]

else:

    def change_time(path: str, status: os.stat_result) -> int:
        """Return the time at which the file's inode last changed."""
        return status.st_ctime_ns
