ctypedef int[::1] IntView
ctypedef const int[::1] ConstIntView
ctypedef int[:, ::1] IntTable
ctypedef const unsigned char[::1] ByteView
