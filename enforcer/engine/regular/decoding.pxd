cpdef (int, int, bint) span(int pending) noexcept
cpdef bint is_needless(int pending, int character) noexcept
cpdef (int, int) decode(int pending, unsigned char byte, int quoted) noexcept
