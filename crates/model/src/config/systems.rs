//! `[systems.NAME]`: how a relay reads records from a CMMS, MES or ERP, and creates and follows drafts there.

use std::time::Duration;

use http::{HeaderMap, HeaderName};

use super::{Destination, DraftKind, FieldPath, Files, Template};
use crate::toml_file::{Item, Table};

const MAX_FIELDS: usize = 20;
const DEFAULT_FOLLOW_EVERY: Duration = Duration::from_secs(60);

/// The fields of every draft, beside `properties` and [`DraftKind::own_fields`].
pub const DRAFT_FIELDS: [&str; 14] = [
    "draft_id",
    "kind",
    "site",
    "asset_id",
    "asset_name",
    "summary",
    "details",
    "start",
    "end",
    "statistics",
    "agent",
    "user",
    "trace_id",
    "created",
];
/// The fields of a draft that a path, a query or a lookup may use. None of them holds text that an agent wrote.
const DRAFT_KEYS: [&str; 4] = ["draft_id", "site", "asset_id", "trace_id"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RecordKind {
    WorkOrders,
    ProductionOrders,
}

impl RecordKind {
    pub const ALL: [RecordKind; 2] = [RecordKind::WorkOrders, RecordKind::ProductionOrders];

    pub fn name(self) -> &'static str {
        ["work_orders", "production_orders"][self as usize]
    }

    fn placeholders(self) -> Vec<&'static str> {
        let times = ["start", "end", "start_date", "end_date"].into_iter();
        let times = times.filter(|_| self == RecordKind::ProductionOrders);
        ["site", "asset_id", "offset", "limit"].into_iter().chain(times).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct System {
    pub name: String,
    /// The paths of its requests are appended to this URL.
    pub to: Destination,
    /// The sites that it serves. `None` means all of them.
    pub sites: Option<Vec<String>>,
    pub headers: HeaderMap,
    /// If this is set, a CSRF token is fetched in this header before each POST, as SAP requires.
    pub csrf_header: Option<HeaderName>,
    /// The least time between two status requests for one draft.
    pub follow_every: Duration,
    pub records: Vec<(RecordKind, RecordsRequest)>,
    pub drafts: Vec<(DraftKind, DraftRequests)>,
}

/// The template of an HTTP request. The request is a POST if it has a body, and otherwise a GET.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RequestTemplate {
    pub path: Option<Template>,
    pub query: Option<Template>,
    pub body: Option<Template>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RecordsRequest {
    pub request: RequestTemplate,
    /// Where the answer has its list of records.
    pub records: FieldPath,
    /// The names that an agent sees, each with its place in a record. No other field is passed on.
    pub fields: Vec<(String, FieldPath)>,
    pub next_link: Option<FieldPath>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DraftRequests {
    /// Always a POST. Without a body, the whole draft is posted.
    pub create: RequestTemplate,
    /// Where the answer to `create` has the system's own id for the record.
    pub reference: FieldPath,
    pub find: Option<FindRequest>,
    pub status: Option<StatusRequest>,
    /// True for `[cmms]`, where any 2xx answer is a delivery and a missing property is sent as null.
    pub is_lenient: bool,
}

/// Looks for a record that an earlier attempt has already created.
#[derive(Clone, Debug, PartialEq)]
pub struct FindRequest {
    pub request: RequestTemplate,
    pub records: FieldPath,
    /// Where a record has the system's own id for it.
    pub reference: FieldPath,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StatusRequest {
    pub request: RequestTemplate,
    pub state: FieldPath,
    pub by: Option<FieldPath>,
    pub at: Option<FieldPath>,
    pub released: Vec<String>,
    pub declined: Vec<String>,
    /// States that decline a draft because it was wrong, such as a duplicate.
    pub in_error: Vec<String>,
}

impl System {
    /// Reads `[cmms]` and every `[systems.NAME]`.
    pub(super) fn read_all(top: &Table<'_>, files: &mut Files, sites: &[&str]) -> Vec<System> {
        let mut systems = Vec::from_iter(top.section("cmms", |table| System::read_cmms(table, files)));
        for item in top.named("systems") {
            let Some(system) = System::read(item, files, sites) else { continue };
            let shares_a_site =
                |other: &&System| sites.iter().any(|site| other.serves(site) && system.serves(site));
            for other in systems.iter().filter(shares_a_site) {
                if let Some(kind_name) = system
                    .request_kinds()
                    .find(|kind_name| other.request_kinds().any(|other_kind| other_kind == *kind_name))
                {
                    let message = format_args!(
                        "both {} and {} have `{kind_name}` for one site",
                        other.name, system.name
                    );
                    item.error(message, "remove one, or give each system its own `sites`");
                }
            }
            systems.push(system);
        }
        systems
    }

    pub fn serves(&self, site: &str) -> bool {
        self.sites.as_ref().is_none_or(|sites| sites.iter().any(|served| served == site))
    }

    fn request_kinds(&self) -> impl Iterator<Item = &'static str> {
        self.records
            .iter()
            .map(|(kind, _)| kind.name())
            .chain(self.drafts.iter().map(|(kind, _)| kind.name()))
    }

    /// `[cmms]` is the short form of a system that only takes work requests.
    fn read_cmms(table: &Table<'_>, files: &mut Files) -> Option<System> {
        let to = Destination::read(table, files, "https://cmms.example.com/api/work-requests");
        let fields = [&DRAFT_FIELDS[..], DraftKind::WorkRequest.own_fields()].concat();
        let body = table.read("fields", |item| Template::read_table(item, &fields));
        let requests = DraftRequests {
            create: RequestTemplate { body, ..RequestTemplate::default() },
            reference: read_reference(table, "reference_field"),
            find: None,
            status: None,
            is_lenient: true,
        };
        Some(System {
            name: "cmms".into(),
            to: to?,
            sites: None,
            headers: HeaderMap::new(),
            csrf_header: None,
            follow_every: DEFAULT_FOLLOW_EVERY,
            records: Vec::new(),
            drafts: vec![(DraftKind::WorkRequest, requests)],
        })
    }

    fn read(item: Item<'_>, files: &mut Files, known_sites: &[&str]) -> Option<System> {
        let (name, table) = (super::name(item, item.key(), "a system"), item.table()?);
        let to = Destination::read(&table, files, "https://cmms.example.com/api/");
        let site = |item: Item<'_>| match item.string()? {
            site if known_sites.contains(&site.as_str()) => Some(site),
            site => item.refuse(
                format_args!("[sites] has no `{site}`"),
                crate::toml_file::suggest(&site, known_sites.iter().copied()),
            ),
        };
        let sites = table.read("sites", |item| item.each(site));
        let header = |item: Item<'_>| {
            let header =
                item.key().parse::<HeaderName>().ok().zip(item.scalar()?.parse::<http::HeaderValue>().ok());
            header.or_else(|| item.refuse("this is not a valid HTTP header", "use one line of plain text"))
        };
        let headers = table.named("headers").into_iter().filter_map(header).collect();
        let csrf_header = table.read("csrf_header", super::header_name);
        let follow_every = table.read("follow_every", Item::duration).unwrap_or(DEFAULT_FOLLOW_EVERY);
        let records = RecordKind::ALL.into_iter().filter_map(|kind| {
            Some((kind, table.section(kind.name(), |table| RecordsRequest::read(table, kind))?))
        });
        let drafts = DraftKind::ALL.into_iter().filter_map(|kind| {
            Some((kind, table.section(kind.name(), |table| DraftRequests::read(table, kind))?))
        });
        let (records, drafts) = (records.collect(), drafts.collect());
        Some(System { name: name?, to: to?, sites, headers, csrf_header, follow_every, records, drafts })
    }
}

/// Reads where an answer has the other system's id for a record. The default is its field `id`.
fn read_reference(table: &Table<'_>, key: &'static str) -> FieldPath {
    table.read(key, FieldPath::read).unwrap_or_else(|| FieldPath::new("id"))
}

impl RequestTemplate {
    fn read(table: &Table<'_>, url_names: &[&str], body_names: &[&str]) -> RequestTemplate {
        RequestTemplate {
            path: table.read("path", |item| Template::read_text(item, url_names)),
            query: table.read("query", |item| Template::read_table(item, url_names)),
            body: table.read("body", |item| Template::read_table(item, body_names)),
        }
    }

    pub fn uses(&self, placeholder: &str) -> bool {
        [&self.path, &self.query, &self.body].into_iter().flatten().any(|part| part.uses(placeholder))
    }

    /// Reads a request that looks up the record of one draft. It must use `key` or `draft_id`, because otherwise every
    /// draft would get the same record.
    fn read_lookup(table: &Table<'_>, key: &'static str) -> RequestTemplate {
        let names = [&DRAFT_KEYS[..], &[key]].concat();
        let request = RequestTemplate::read(table, &names, &names);
        if !request.uses(key) && !request.uses("draft_id") {
            table.error(
                format_args!("this request does not use {{{key}}}"),
                "put it in `path`, `query` or `body`",
            );
        }
        request
    }
}

impl RecordsRequest {
    fn read(table: &Table<'_>, kind: RecordKind) -> Option<RecordsRequest> {
        let names = kind.placeholders();
        let request = RequestTemplate::read(table, &names, &names);
        if !request.uses("asset_id") && !request.uses("properties.") {
            table.error(
                "this request does not name the asset, so a caller would get the records of all assets",
                "use {asset_id} or {properties.NAME} in `path`, `query` or `body`",
            );
        }
        let records = table.read("records", FieldPath::read).unwrap_or_default();
        let next_link = table.read("next_link", FieldPath::read);
        let fields = table.require("fields", "{ id = \"wonum\", status = \"status\" }")?;
        let entries = fields.entries();
        if !(1..=MAX_FIELDS).contains(&entries.len()) {
            fields.error(
                format_args!("`fields` must have 1 to {MAX_FIELDS} entries"),
                "name those that an agent needs",
            );
        }
        let field = |item: Item<'_>| Some((item.key().to_owned(), FieldPath::read(item)?));
        Some(RecordsRequest {
            request,
            records,
            fields: entries.into_iter().filter_map(field).collect(),
            next_link,
        })
    }
}

impl DraftRequests {
    fn read(table: &Table<'_>, kind: DraftKind) -> Option<DraftRequests> {
        let find = table.section("find", |table| {
            let records = table.read("records", FieldPath::read).unwrap_or_default();
            Some(FindRequest {
                request: RequestTemplate::read_lookup(table, "draft_id"),
                records,
                reference: read_reference(table, "reference"),
            })
        });
        let status = table.section("status", StatusRequest::read);
        let create = table.require("create", "{ path = \"requests\" }")?.table()?;
        let request =
            RequestTemplate::read(&create, &DRAFT_KEYS, &[&DRAFT_FIELDS[..], kind.own_fields()].concat());
        let is_idempotent = create.read("idempotent", Item::boolean) == Some(true);
        let is_findable = find.is_some() && (request.body.is_none() || request.uses("draft_id"));
        if !is_idempotent && !is_findable {
            create.error(
                "a draft that is sent twice would make two records",
                "store {draft_id} in the record and add `find` to look it up, \
                 or set idempotent = true if the system honours the Idempotency-Key header",
            );
        }
        Some(DraftRequests {
            create: request,
            reference: read_reference(&create, "reference"),
            find,
            status,
            is_lenient: false,
        })
    }
}

impl StatusRequest {
    fn read(table: &Table<'_>) -> Option<StatusRequest> {
        let request = RequestTemplate::read_lookup(table, "reference");
        let states = |item: Item<'_>| item.each(Item::scalar);
        let state = table.require("state", "\"status\"").and_then(FieldPath::read);
        let released = table.require("released", "[\"APPR\"]").and_then(states);
        let [declined, in_error] =
            ["declined", "in_error"].map(|key| table.read(key, states).unwrap_or_default());
        let [by, at] = ["by", "at"].map(|key| table.read(key, FieldPath::read));
        Some(StatusRequest { request, state: state?, by, at, released: released?, declined, in_error })
    }
}
