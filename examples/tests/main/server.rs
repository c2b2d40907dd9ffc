//! A real server that a test starts on loopback, and that ends with it.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::Duration;

pub(crate) struct Server(Child);

pub(crate) fn free_port() -> u16 {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port()
}

impl Server {
    /// Returns once `is_ready` says so of a connection to `port`.
    pub(crate) fn start(command: &mut Command, port: u16, is_ready: fn(TcpStream) -> bool) -> Self {
        let missing =
            format!("cannot start {:?}, which `.ci/external` installs", command.get_program());
        let mut server = Self(command.spawn().expect(&missing));
        while !TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok_and(is_ready) {
            assert_eq!(server.0.try_wait().unwrap(), None, "the server has ended");
            std::thread::sleep(Duration::from_millis(50));
        }
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
