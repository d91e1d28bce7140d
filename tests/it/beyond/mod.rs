//! Events, reports, drafts, REST and A2A.
