//! A socket's addresses and options. Here `self => EXPRESSION` leads to a `socket2::Socket`.

macro_rules! address_methods {
    ($self:ident => $socket:expr, $address:ty; local_addr $(, $peer_addr:ident)?) => {
        /// The address that the socket is bound to.
        pub fn local_addr(&$self) -> io::Result<$address> {
            Address::from_os($socket.local_addr()?)
        }

        $(
            /// The address that the socket is connected to.
            pub fn $peer_addr(&$self) -> io::Result<$address> {
                Address::from_os($socket.peer_addr()?)
            }
        )?
    };
}
pub(in crate::net) use address_methods;

/// `options!(self => self.socket; nodelay, ttl)` writes the methods of the options that it names.
macro_rules! options {
    ($self:ident => $socket:expr; $($option:ident),+) => {
        $(options!(@$option $self $socket);)+
    };

    // An option whose value has the same type in `socket2`.
    (@plain $(#[$attr:meta])* $get:ident $set:ident: $value:ty = $os_get:ident $os_set:ident, $what:literal, $self:ident $socket:expr) => {
        #[doc = concat!("Reads ", $what)]
        $(#[$attr])*
        pub fn $get(&$self) -> io::Result<$value> {
            $socket.$os_get()
        }

        #[doc = concat!("Sets ", $what)]
        $(#[$attr])*
        pub fn $set(&$self, value: $value) -> io::Result<()> {
            $socket.$os_set(value)
        }
    };
    (@size $get:ident $set:ident, $what:literal, $self:ident $socket:expr) => {
        #[doc = concat!("Reads ", $what, " Linux reports twice what was set, to allow for its own records.")]
        pub fn $get(&$self) -> io::Result<u32> {
            $socket.$get().map(|size| size as u32)
        }

        #[doc = concat!("Sets ", $what, " The OS may round it or cap it.")]
        pub fn $set(&$self, size: u32) -> io::Result<()> {
            $socket.$set(size.min(i32::MAX as u32) as usize)
        }
    };

    (@nodelay $($way:tt)+) => {
        options!(@plain nodelay set_nodelay: bool = tcp_nodelay set_tcp_nodelay,
            "`TCP_NODELAY`: whether small writes go out at once, rather than wait to be joined.", $($way)+);
    };
    (@quickack $($way:tt)+) => {
        options!(@plain #[cfg(any(target_os = "linux", target_os = "android"))]
            quickack set_quickack: bool = tcp_quickack set_tcp_quickack,
            "`TCP_QUICKACK`: whether acknowledgements go out at once. The OS changes it as it sees fit.", $($way)+);
    };
    (@keepalive $($way:tt)+) => {
        options!(@plain keepalive set_keepalive: bool = keepalive set_keepalive,
            "`SO_KEEPALIVE`: whether an idle connection is probed.", $($way)+);
    };
    (@reuseaddr $($way:tt)+) => {
        options!(@plain reuseaddr set_reuseaddr: bool = reuse_address set_reuse_address,
            "`SO_REUSEADDR`: on Unix, whether `bind` may take an address that closed connections still hold.", $($way)+);
    };
    (@reuseport $($way:tt)+) => {
        options!(@plain #[cfg(all(unix, not(any(target_os = "solaris", target_os = "illumos"))))]
            reuseport set_reuseport: bool = reuse_port set_reuse_port,
            "`SO_REUSEPORT`: whether several sockets may listen on one port.", $($way)+);
    };
    (@ttl $($way:tt)+) => {
        options!(@plain ttl set_ttl: u32 = ttl_v4 set_ttl_v4,
            "`IP_TTL`: how many hops a packet may take.", $($way)+);
    };
    (@broadcast $($way:tt)+) => {
        options!(@plain broadcast set_broadcast: bool = broadcast set_broadcast,
            "`SO_BROADCAST`: whether the socket may send to a broadcast address.", $($way)+);
    };
    (@multicast $($way:tt)+) => {
        options!(@plain multicast_loop_v4 set_multicast_loop_v4: bool = multicast_loop_v4 set_multicast_loop_v4,
            "`IP_MULTICAST_LOOP`: whether this machine hears its own IPv4 multicasts.", $($way)+);
        options!(@plain multicast_loop_v6 set_multicast_loop_v6: bool = multicast_loop_v6 set_multicast_loop_v6,
            "`IPV6_MULTICAST_LOOP`: whether this machine hears its own IPv6 multicasts.", $($way)+);
        options!(@plain multicast_ttl_v4 set_multicast_ttl_v4: u32 = multicast_ttl_v4 set_multicast_ttl_v4,
            "`IP_MULTICAST_TTL`: how many hops an IPv4 multicast may take.", $($way)+);
    };
    (@traffic_class $($way:tt)+) => {
        options!(@plain #[cfg(not(any(target_os = "solaris", target_os = "illumos")))]
            tos_v4 set_tos_v4: u32 = tos_v4 set_tos_v4,
            "`IP_TOS`: the type-of-service byte of IPv4 packets.", $($way)+);
        options!(@plain #[cfg(not(any(target_os = "solaris", target_os = "illumos")))]
            #[doc(hidden)] #[deprecated = "it is now called `tos_v4` or `set_tos_v4`"]
            tos set_tos: u32 = tos_v4 set_tos_v4, "`IP_TOS`.", $($way)+);
        options!(@plain
            #[cfg(any(
                target_os = "linux", target_os = "android", target_os = "macos", target_os = "freebsd",
                target_os = "netbsd", target_os = "openbsd", target_os = "dragonfly",
            ))]
            tclass_v6 set_tclass_v6: u32 = tclass_v6 set_tclass_v6,
            "`IPV6_TCLASS`: the traffic class of IPv6 packets.", $($way)+);
    };
    (@buffer_sizes $($way:tt)+) => {
        options!(@size send_buffer_size set_send_buffer_size, "`SO_SNDBUF`: the bytes that may wait to be sent.", $($way)+);
        options!(@size recv_buffer_size set_recv_buffer_size, "`SO_RCVBUF`: the bytes that may wait to be read.", $($way)+);
    };
    (@linger $self:ident $socket:expr) => {
        /// Reads `SO_LINGER`: how long closing the socket waits for unsent data.
        pub fn linger(&$self) -> io::Result<Option<std::time::Duration>> {
            $socket.linger()
        }

        /// Sets `SO_LINGER`: how long closing the socket waits for unsent data.
        #[deprecated = "with a duration above zero, dropping the socket blocks its thread; see `set_zero_linger`"]
        pub fn set_linger(&$self, dur: Option<std::time::Duration>) -> io::Result<()> {
            $socket.set_linger(dur)
        }

        /// Makes closing the socket reset the connection, and throw away what is unsent.
        pub fn set_zero_linger(&$self) -> io::Result<()> {
            $socket.set_linger(Some(std::time::Duration::ZERO))
        }
    };
    (@device $self:ident $socket:expr) => {
        /// Reads `SO_BINDTODEVICE`: the name of the one interface that the socket uses, if any.
        #[cfg(any(target_os = "linux", target_os = "android"))]
        pub fn device(&$self) -> io::Result<Option<Vec<u8>>> {
            $socket.device()
        }

        /// Keeps the socket to the interface of this name, or with `None` frees it.
        #[cfg(any(target_os = "linux", target_os = "android"))]
        pub fn bind_device(&$self, interface: Option<&[u8]>) -> io::Result<()> {
            $socket.bind_device(interface)
        }
    };
    (@take_error $self:ident $socket:expr) => {
        /// Takes the error that the OS holds for the socket (`SO_ERROR`), if there is one.
        pub fn take_error(&$self) -> io::Result<Option<io::Error>> {
            $socket.take_error()
        }
    };
}
pub(in crate::net) use options;
