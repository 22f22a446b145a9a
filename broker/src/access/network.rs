//! The hosts of ACLs.

use std::net::IpAddr;

/// A range of addresses, such as `10.0.0.0/8`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Network {
    address: IpAddr,
    prefix_bits: u32,
}

impl Network {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (address, prefix_bits) = text.split_once('/')?;
        let network =
            Self { address: address.parse().ok()?, prefix_bits: prefix_bits.parse().ok()? };
        let most = if network.address.is_ipv4() { 32 } else { 128 };
        // No client has an IPv4-mapped address, so a rule for such a range would never apply.
        let is_mapped = network.address != network.address.to_canonical();
        (network.prefix_bits <= most && !is_mapped).then_some(network)
    }

    pub(super) fn contains(self, address: IpAddr) -> bool {
        let same_bits = match (self.address, address) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        same_bits >= self.prefix_bits
    }
}

/// A client's address as an ACL must spell it. Kafka compares texts, and Java never writes `::`.
pub(super) fn spelling(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|group| format!("{group:x}")).join(":"),
    }
}
