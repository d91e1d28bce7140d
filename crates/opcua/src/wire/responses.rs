//! Decodes a server's responses, and the standard's structures in them, with [`Decoder`].

use opcua::types::type_loader::ByteStringBody;
use opcua::types::{self as ua, ByteString, DataValue, ExtensionObject, ObjectId, StatusCode};

use super::values::{Decoded, Decoder, NOT_UTF8, Undecodable};

/// In a Read response, the status of each value after one that cannot be decoded. It is a bad status that the
/// standard does not define.
pub const NOT_REACHED: u32 = 0x8fff_0000 | NOT_UTF8;

pub trait Response: Sized + Send {
    fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self>;
}

/// Lists the fields that follow each response's header, in their order on the wire, with the method of [`Decoder`] that
/// reads each. A field with an argument is a list, and the argument reads one element. Diagnostics come last and are
/// never asked for, so they are not read.
macro_rules! responses {
    ($($response:ident { $($field:ident: $read:ident $(($element:ident))?),* $(,)? })*) => {
        $(impl Response for ua::$response {
            #[allow(clippy::needless_update, reason = "only some responses have diagnostics")]
            fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
                Ok(Self {
                    response_header: decoder.response_header()?,
                    $($field: decoder.$read($(Decoder::$element)?)?,)*
                    ..Self::default()
                })
            }
        })*
    };
}

responses! {
    OpenSecureChannelResponse {
        server_protocol_version: u32,
        security_token: security_token,
        server_nonce: byte_string,
    }
    CloseSecureChannelResponse {}
    FindServersResponse { servers: list(application) }
    GetEndpointsResponse { endpoints: list(endpoint) }
    ActivateSessionResponse { server_nonce: byte_string, results: list(status) }
    CloseSessionResponse {}
    BrowseResponse { results: list(browse_result) }
    BrowseNextResponse { results: list(browse_result) }
    HistoryReadResponse { results: list(history_result) }
    CreateSubscriptionResponse {
        subscription_id: u32,
        revised_publishing_interval: f64,
        revised_lifetime_count: u32,
        revised_max_keep_alive_count: u32,
    }
    ModifySubscriptionResponse {
        revised_publishing_interval: f64,
        revised_lifetime_count: u32,
        revised_max_keep_alive_count: u32,
    }
    DeleteSubscriptionsResponse { results: list(status) }
    CreateMonitoredItemsResponse { results: list(created_item) }
    DeleteMonitoredItemsResponse { results: list(status) }
    PublishResponse {
        subscription_id: u32,
        available_sequence_numbers: list(u32),
        more_notifications: boolean,
        notification_message: notification_message,
        results: list(status),
    }
    RepublishResponse { notification_message: notification_message }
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

    fn boolean(&mut self) -> Decoded<bool> {
        Ok(self.byte()? != 0)
    }

    fn security_token(&mut self) -> Decoded<ua::ChannelSecurityToken> {
        Ok(ua::ChannelSecurityToken {
            channel_id: self.u32()?,
            token_id: self.u32()?,
            created_at: self.date_time()?,
            revised_lifetime: self.u32()?,
        })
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
            is_forward: self.boolean()?,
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

    fn created_item(&mut self) -> Decoded<ua::MonitoredItemCreateResult> {
        Ok(ua::MonitoredItemCreateResult {
            status_code: self.status()?,
            monitored_item_id: self.u32()?,
            revised_sampling_interval: self.f64()?,
            revised_queue_size: self.u32()?,
            filter_result: self.extension_object()?,
        })
    }

    fn notification_message(&mut self) -> Decoded<ua::NotificationMessage> {
        Ok(ua::NotificationMessage {
            sequence_number: self.u32()?,
            publish_time: self.date_time()?,
            notification_data: self.list(Self::notification)?,
        })
    }

    /// The body stays bytes, for the collector to read one value at a time. A body that is not binary is an error,
    /// because leaving it out would lose its values without a gap.
    fn notification(&mut self) -> Decoded<ExtensionObject> {
        let encoding_id = self.node_id()?;
        let body = match self.byte()? {
            0 => ByteString::null(),
            1 => self.byte_string()?,
            _ => return Err(Undecodable),
        };
        Ok(match body.is_null_or_empty() {
            true => ExtensionObject::null(),
            false => ExtensionObject::new(ByteStringBody::new(body, encoding_id)),
        })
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
            is_optional: self.boolean()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use opcua::types::BinaryEncodable;

    use super::*;
    use crate::wire::encoding_context;

    /// Decodes a Republish response whose one notification has these bytes after its encoding id.
    fn republished(notification: &[u8]) -> Decoded<ua::RepublishResponse> {
        let mut bytes = ua::RepublishResponse::default().encode_to_vec(&encoding_context());
        bytes.truncate(bytes.len() - 4);
        bytes.extend([b"\x01\0\0\0\x01\0\x2b\x03", notification].concat());
        Response::decode(&mut Decoder::new(&bytes))
    }

    #[test]
    fn a_notification_that_is_xml_or_longer_than_its_message_is_refused() {
        assert!(republished(b"\x01\x04\0\0\0\0\0\0\0").is_ok());
        for notification in [&b"\x02\x04\0\0\0<a/>"[..], b"\x02\xff\xff\xff\x7f", b"\x01\xff\xff\xff\x7f"] {
            assert_eq!(republished(notification), Err(Undecodable));
        }
    }

    #[test]
    fn a_diagnostic_text_that_is_not_utf8_does_not_spoil_a_publish_response() {
        let sent = ua::PublishResponse { subscription_id: 7, more_notifications: true, ..Default::default() };
        let mut with_text = sent.clone();
        with_text.response_header.string_table = Some(vec!["~".into()]);
        let mut bytes = with_text.encode_to_vec(&encoding_context());
        *bytes.iter_mut().rfind(|byte| **byte == b'~').unwrap() = 0xe4;
        assert_eq!(Response::decode(&mut Decoder::new(&bytes)), Ok(sent));
    }
}
