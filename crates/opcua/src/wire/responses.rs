//! Decodes the responses and structures that carry a server's values or text, with [`Decoder`]. The other
//! responses hold only numbers, and the library decodes them.

use opcua::types::type_loader::ByteStringBody;
use opcua::types::{self as ua, BinaryDecodable, DataValue, ExtensionObject, ObjectId, StatusCode};

use super::limits::context;
use super::values::{Decoded, Decoder, NOT_UTF8, Undecodable};

/// In a Read response, the status of each value after one that cannot be decoded. It is a bad status that the
/// standard does not define.
pub const NOT_REACHED: u32 = 0x8fff_0000 | NOT_UTF8;

pub trait Response: Sized + Send {
    fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self>;
}

macro_rules! decoded_by_library {
    ($($response:ident),*) => {
        $(impl Response for ua::$response {
            fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
                let context = context(decoder.rest.len());
                BinaryDecodable::decode(&mut decoder.rest, &context).or(Err(Undecodable))
            }
        })*
    };
}

decoded_by_library!(
    OpenSecureChannelResponse,
    CloseSecureChannelResponse,
    ActivateSessionResponse,
    CloseSessionResponse,
    CreateSubscriptionResponse,
    ModifySubscriptionResponse,
    DeleteSubscriptionsResponse,
    CreateMonitoredItemsResponse,
    DeleteMonitoredItemsResponse,
    // The notifications in these two stay bytes, for the collector to read one value at a time.
    PublishResponse,
    RepublishResponse
);

/// For a response that is a header and one list. The diagnostics after the list are never asked for.
macro_rules! list_response {
    ($($response:ident.$list:ident: $read:ident;)*) => {
        $(impl Response for ua::$response {
            #[allow(clippy::needless_update, reason = "only some responses have diagnostics")]
            fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
                let response_header = decoder.response_header()?;
                Ok(Self { response_header, $list: decoder.list(Decoder::$read)?, ..Self::default() })
            }
        })*
    };
}

list_response! {
    FindServersResponse.servers: application;
    GetEndpointsResponse.endpoints: endpoint;
    BrowseResponse.results: browse_result;
    BrowseNextResponse.results: browse_result;
    HistoryReadResponse.results: history_result;
}

impl Response for ua::ReadResponse {
    fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        let (response_header, mut intact) = (decoder.response_header()?, true);
        let failed = |status: StatusCode| DataValue { status: Some(status), ..DataValue::null() };
        let results = decoder.list(|decoder| {
            Ok(match intact.then(|| decoder.data_value()) {
                Some(Ok(value)) => value,
                Some(Err(Undecodable)) => {
                    intact = false;
                    failed(StatusCode::BadDecodingError)
                }
                None => failed(NOT_REACHED.into()),
            })
        })?;
        Ok(Self { response_header, results, diagnostic_infos: None })
    }
}

impl Response for ua::CreateSessionResponse {
    fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        Ok(Self {
            response_header: decoder.response_header()?,
            session_id: decoder.node_id()?,
            authentication_token: decoder.node_id()?,
            revised_session_timeout: decoder.f64()?,
            server_nonce: decoder.byte_string()?,
            server_certificate: decoder.byte_string()?,
            server_endpoints: decoder.list(Decoder::endpoint)?,
            server_software_certificates: decoder
                .list(|each| each.bytes().and(each.bytes()))
                .map(|_| None)?,
            server_signature: ua::SignatureData {
                algorithm: decoder.string()?,
                signature: decoder.byte_string()?,
            },
            max_request_message_size: decoder.u32()?,
        })
    }
}

impl Decoder<'_> {
    pub(super) fn response_header(&mut self) -> Decoded<ua::ResponseHeader> {
        let (timestamp, request_handle, service_result) = (self.date_time()?, self.u32()?, self.status()?);
        self.skip_diagnostic_info()?;
        self.list(Self::bytes)?;
        self.extension_object()?;
        Ok(ua::ResponseHeader { timestamp, request_handle, service_result, ..Default::default() })
    }

    /// A number that the enumeration does not have reads as `unknown`.
    fn enumeration<T: TryFrom<i32>>(&mut self, unknown: T) -> Decoded<T> {
        Ok(T::try_from(self.i32()?).unwrap_or(unknown))
    }

    fn application(&mut self) -> Decoded<ua::ApplicationDescription> {
        Ok(ua::ApplicationDescription {
            application_uri: self.string()?,
            product_uri: self.string()?,
            application_name: self.localized_text()?,
            application_type: self.enumeration(ua::ApplicationType::Server)?,
            gateway_server_uri: self.string()?,
            discovery_profile_uri: self.string()?,
            discovery_urls: self.list(Self::string)?,
        })
    }

    fn endpoint(&mut self) -> Decoded<ua::EndpointDescription> {
        Ok(ua::EndpointDescription {
            endpoint_url: self.string()?,
            server: self.application()?,
            server_certificate: self.byte_string()?,
            security_mode: self.enumeration(ua::MessageSecurityMode::Invalid)?,
            security_policy_uri: self.string()?,
            user_identity_tokens: self.list(Self::user_token_policy)?,
            transport_profile_uri: self.string()?,
            security_level: self.byte()?,
        })
    }

    fn user_token_policy(&mut self) -> Decoded<ua::UserTokenPolicy> {
        Ok(ua::UserTokenPolicy {
            policy_id: self.string()?,
            token_type: self.enumeration(ua::UserTokenType::IssuedToken)?,
            issued_token_type: self.string()?,
            issuer_endpoint_url: self.string()?,
            security_policy_uri: self.string()?,
        })
    }

    fn browse_result(&mut self) -> Decoded<ua::BrowseResult> {
        let (status_code, continuation_point) = (self.status()?, self.byte_string()?);
        Ok(ua::BrowseResult { status_code, continuation_point, references: self.list(Self::reference)? })
    }

    fn reference(&mut self) -> Decoded<ua::ReferenceDescription> {
        Ok(ua::ReferenceDescription {
            reference_type_id: self.node_id()?,
            is_forward: self.byte()? != 0,
            node_id: self.expanded_node_id()?,
            browse_name: self.qualified_name()?,
            display_name: self.localized_text()?,
            node_class: self.enumeration(ua::NodeClass::Unspecified)?,
            type_definition: self.expanded_node_id()?,
        })
    }

    /// A page that cannot be decoded is a refused page, so that it is not taken for an empty one.
    fn history_result(&mut self) -> Decoded<ua::HistoryReadResult> {
        let (status, continuation_point) = (self.status()?, self.byte_string()?);
        let history_data = self.extension_object()?;
        let status_code =
            if history_data.inner_is::<ByteStringBody>() { StatusCode::BadDecodingError } else { status };
        Ok(ua::HistoryReadResult { status_code, continuation_point, history_data })
    }

    /// The list in an EventNotificationList.
    pub fn events(&mut self) -> Decoded<Vec<ua::EventFieldList>> {
        let event = |decoder: &mut Self| {
            Ok(ua::EventFieldList {
                client_handle: decoder.u32()?,
                event_fields: decoder.list(Self::variant)?,
            })
        };
        self.list(event).map(Option::unwrap_or_default)
    }

    /// The body stays bytes unless it is one of the standard's structures that the client itself reads.
    pub fn extension_object(&mut self) -> Decoded<ExtensionObject> {
        let (encoding_id, encoding) = (self.node_id()?, self.byte()?);
        let body = self.when(encoding != 0, Self::bytes)?.flatten().filter(|body| !body.is_empty());
        // An XML body, which is encoding 2, is of no use here.
        let Some(body) = body.filter(|_| encoding == 1) else { return Ok(ExtensionObject::null()) };
        let after = std::mem::replace(&mut self.rest, body);
        let known = encoding_id.as_object_id().ok().and_then(|id| self.standard_structure(id).ok());
        self.rest = after;
        Ok(known
            .unwrap_or_else(|| ExtensionObject::new(ByteStringBody::new(body.to_vec().into(), encoding_id))))
    }

    fn standard_structure(&mut self, encoding: ObjectId) -> Decoded<ExtensionObject> {
        Ok(match encoding {
            ObjectId::Range_Encoding_DefaultBinary => {
                ExtensionObject::new(ua::Range { low: self.f64()?, high: self.f64()? })
            }
            ObjectId::EUInformation_Encoding_DefaultBinary => ExtensionObject::new(ua::EUInformation {
                namespace_uri: self.string()?,
                unit_id: self.i32()?,
                display_name: self.localized_text()?,
                description: self.localized_text()?,
            }),
            ObjectId::EnumValueType_Encoding_DefaultBinary => ExtensionObject::new(ua::EnumValueType {
                value: self.i64()?,
                display_name: self.localized_text()?,
                description: self.localized_text()?,
            }),
            ObjectId::EnumDefinition_Encoding_DefaultBinary => {
                ExtensionObject::new(ua::EnumDefinition { fields: self.list(Self::enum_field)? })
            }
            ObjectId::StructureDefinition_Encoding_DefaultBinary => {
                ExtensionObject::new(ua::StructureDefinition {
                    default_encoding_id: self.node_id()?,
                    base_data_type: self.node_id()?,
                    structure_type: self.i32()?.try_into().or(Err(Undecodable))?,
                    fields: self.list(Self::structure_field)?,
                })
            }
            ObjectId::HistoryData_Encoding_DefaultBinary => {
                ExtensionObject::new(ua::HistoryData { data_values: self.list(Self::data_value)? })
            }
            ObjectId::HistoryEvent_Encoding_DefaultBinary => {
                let event = |decoder: &mut Self| {
                    Ok(ua::HistoryEventFieldList { event_fields: decoder.list(Self::variant)? })
                };
                ExtensionObject::new(ua::HistoryEvent { events: self.list(event)? })
            }
            _ => return Err(Undecodable),
        })
    }

    fn enum_field(&mut self) -> Decoded<ua::EnumField> {
        Ok(ua::EnumField {
            value: self.i64()?,
            display_name: self.localized_text()?,
            description: self.localized_text()?,
            name: self.string()?,
        })
    }

    fn structure_field(&mut self) -> Decoded<ua::StructureField> {
        Ok(ua::StructureField {
            name: self.string()?,
            description: self.localized_text()?,
            data_type: self.node_id()?,
            value_rank: self.i32()?,
            array_dimensions: self.list(Self::u32)?,
            max_string_length: self.u32()?,
            is_optional: self.byte()? != 0,
        })
    }
}
