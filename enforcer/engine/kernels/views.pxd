ctypedef int[::1] IntView
ctypedef const int[::1] ConstIntView
ctypedef int[:, ::1] IntTable
ctypedef const unsigned char[::1] ByteView
ctypedef const int[:, ::1] ConstIntTable
ctypedef short[::1] ShortView
ctypedef long long[::1] LongView
ctypedef long long[:, ::1] LongTable

ctypedef fused Scores:
    short[::1]
    int[::1]
