"""The records that the kernels of regular languages index. `records.pxd` declares the same to C."""

from enforcer.engine.kernels.views import Bits, Records, record


@record
class State:
    """A term in a heap. Until `is_expanded`, only the first three of its integers hold."""

    run_low: Bits  # the byte set of its widest run
    run_high: Bits
    distance: int  # the characters of its shortest word
    byte_length: int  # the bytes of that word, or -1 until they are asked for
    follower: int  # the state that takes what may follow its end, or 0 if anything may
    is_expanded: int
    run_longest: int
    run_farthest: int
    first_ascii: int  # where its 128 classes of ASCII characters start
    first_range: int
    range_count: int
    first_target: int  # where its targets start, one for each class


@record
class Range:
    """The characters from `start` to the next range's start, which are all of one class."""

    start: int
    kind: int


@record
class Subtree:
    """What lies at and below a node of a trie."""

    low: Bits  # its byte set
    high: Bits
    height: int
    first_entry: int
    stop_entry: int
    stop_node: int


@record
class Place:
    """Where the bytes down to some node of a trie lead."""

    state: int
    pending: int  # a partial character
    count: int  # of whole characters


@record
class Visit:
    """A node on the path of a scan, with the fields of its `Place`."""

    node: int
    first_exit: int  # the count of exits before it
    branch: int  # the next to take
    stop_branch: int
    state: int
    pending: int
    count: int


@record
class Vertex:
    """A state of an acyclic automaton. Its edges, sorted by character, stop at the next one's first."""

    first_edge: int
    nearest: int  # the length of the shortest word from it
    farthest: int  # and of the longest


@record
class Edge:
    character: int
    target: int


@record
class Arrival:
    """An edge of an intersection, which waits at its target in the acyclic automaton to be given a state."""

    origin: int
    character: int
    target: int
    term_state: int
    older: int  # the one before it that waits at the same place, or -1


States = Records[State]
Ranges = Records[Range]
Subtrees = Records[Subtree]
Places = Records[Place]
Vertices = Records[Vertex]
Edges = Records[Edge]
Arrivals = Records[Arrival]
Visits = Records[Visit]
