//! The table of APIs.

use std::fmt;
use std::ops::RangeInclusive;

use crate::{Message, Request, Response, messages};

macro_rules! apis {
    ($(
        $code:literal $api:ident: $request:ident -> $response:ident,
        versions $versions:expr $(, flexible from $flexible:literal)?;
    )*) => {
        /// An API that has codecs in this crate.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        #[repr(i16)]
        pub enum ApiKey {$(
            #[doc = concat!("See [`messages::", stringify!($request), "`].")]
            $api = $code,
        )*}

        impl ApiKey {
            /// Every API, in the order of their codes.
            pub const ALL: &'static [Self] = &[$(Self::$api),*];

            /// The API with this number on the wire.
            pub const fn from_code(code: i16) -> Option<Self> {
                match code {
                    $($code => Some(Self::$api),)*
                    _ => None,
                }
            }

            /// The versions that have codecs. They start at the oldest that Kafka 4 accepts.
            pub const fn versions(self) -> RangeInclusive<i16> {
                match self {
                    $(Self::$api => $versions,)*
                }
            }

            const fn flexible_from(self) -> Option<i16> {
                match self {
                    $(Self::$api => optional!($($flexible)?),)*
                }
            }
        }

        $(
            impl Message for messages::$request {
                const VERSIONS: RangeInclusive<i16> = ApiKey::$api.versions();
                const FLEXIBLE_FROM: Option<i16> = ApiKey::$api.flexible_from();
            }

            impl Message for messages::$response {
                const VERSIONS: RangeInclusive<i16> = ApiKey::$api.versions();
                const FLEXIBLE_FROM: Option<i16> = ApiKey::$api.flexible_from();
            }

            impl Request for messages::$request {
                const KEY: ApiKey = ApiKey::$api;
                type Response = messages::$response;
            }

            impl Response for messages::$response {
                const KEY: ApiKey = ApiKey::$api;
            }
        )*
    };
}

macro_rules! optional {
    () => {
        None
    };
    ($value:expr) => {
        Some($value)
    };
}

apis! {
    0 Produce: ProduceRequest -> ProduceResponse, versions 3..=13, flexible from 9;
    1 Fetch: FetchRequest -> FetchResponse, versions 4..=18, flexible from 12;
    2 ListOffsets: ListOffsetsRequest -> ListOffsetsResponse, versions 1..=10, flexible from 6;
    3 Metadata: MetadataRequest -> MetadataResponse, versions 0..=13, flexible from 9;
    10 FindCoordinator: FindCoordinatorRequest -> FindCoordinatorResponse,
        versions 0..=6, flexible from 3;
    18 ApiVersions: ApiVersionsRequest -> ApiVersionsResponse, versions 0..=4, flexible from 3;
    19 CreateTopics: CreateTopicsRequest -> CreateTopicsResponse, versions 2..=7, flexible from 5;
    22 InitProducerId: InitProducerIdRequest -> InitProducerIdResponse,
        versions 0..=5, flexible from 2;
    37 CreatePartitions: CreatePartitionsRequest -> CreatePartitionsResponse,
        versions 0..=3, flexible from 2;
}

impl ApiKey {
    /// The number on the wire.
    pub const fn code(self) -> i16 {
        self as i16
    }

    /// Whether this version has compact lengths and tagged fields.
    pub const fn is_flexible(self, version: i16) -> bool {
        matches!(self.flexible_from(), Some(first) if version >= first)
    }
}

impl fmt::Display for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
