//! Mistakes in files, and how they are shown.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tagbridge_core::diagnostic::{Diagnostic, Severity};
use tagbridge_core::text::{closest_match, counted, nearest, printable, shortened};

/// Past this many, problems are only counted: a longer list would not be read, and each suggestion needs a search.
const MAX_LISTED: usize = 1000;

/// Where something is written. Line 0 means the file or folder as a whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: Arc<Path>,
    pub line: u32,
}

impl Place {
    pub fn whole(file: &Path) -> Place {
        Place { file: file.into(), line: 0 }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file.to_string_lossy()))?;
        if self.line == 0 { Ok(()) } else { write!(f, ":{}", self.line) }
    }
}

/// Everything that one load found. As an error, it makes a command exit with status 78.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Problems {
    listed: Vec<Diagnostic<Place>>,
    errors: usize,
    warnings: usize,
}

impl Problems {
    /// A single error.
    pub fn one(place: &Place, message: impl fmt::Display, suggestion: impl fmt::Display) -> Problems {
        let mut problems = Problems::default();
        problems.error(place, message, suggestion);
        problems
    }

    /// The error of a file, such as a key or a certificate, that the configuration at `config` names.
    pub fn in_file_named_by(config: &Path, cause: impl fmt::Display) -> Problems {
        Problems::one(&Place::whole(config), format_args!("{cause:#}"), "correct that file")
    }

    /// Records an error. The two texts are formatted only if the error is listed, so they may be slow to produce.
    pub fn error(&mut self, place: &Place, message: impl fmt::Display, suggestion: impl fmt::Display) {
        self.add(Severity::Error, place, &message, &suggestion);
    }

    pub fn warning(&mut self, place: &Place, message: impl fmt::Display, suggestion: impl fmt::Display) {
        self.add(Severity::Warning, place, &message, &suggestion);
    }

    fn add(&mut self, severity: Severity, place: &Place, what: &dyn fmt::Display, fix: &dyn fmt::Display) {
        let count = if severity == Severity::Error { &mut self.errors } else { &mut self.warnings };
        if *count < MAX_LISTED {
            let message = shortened(&what.to_string(), 400).into_owned();
            // A mistake in a type is found again for each asset of that type, and is listed only once.
            let at = self.listed.partition_point(|known| known.subject <= *place);
            let mut same_place = self.listed[..at].iter().rev().take_while(|known| known.subject == *place);
            if same_place.any(|known| known.message == message) {
                return;
            }
            let suggestion = shortened(&fix.to_string(), 400).into_owned();
            self.listed.insert(at, Diagnostic::new(severity, place.clone(), message, suggestion));
        }
        *count += 1;
    }

    pub fn merge(&mut self, other: Problems) {
        let listed = |severity| other.listed.iter().filter(|problem| problem.severity == severity).count();
        for problem in &other.listed {
            self.add(problem.severity, &problem.subject, &problem.message, &problem.remedy());
        }
        self.errors += other.errors - listed(Severity::Error);
        self.warnings += other.warnings - listed(Severity::Warning);
    }

    pub(super) fn remove_where(&mut self, is_redundant: impl Fn(&Diagnostic<Place>) -> bool) {
        for problem in self.listed.extract_if(.., |problem| is_redundant(problem)) {
            *if problem.severity == Severity::Error { &mut self.errors } else { &mut self.warnings } -= 1;
        }
    }

    /// The problems in order of file and line. At most 1,000 errors and 1,000 warnings are listed.
    pub fn listed(&self) -> &[Diagnostic<Place>] {
        &self.listed
    }

    pub fn errors(&self) -> usize {
        self.errors
    }

    pub fn warnings(&self) -> usize {
        self.warnings
    }

    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    /// Fails if there is an error, and otherwise gives back the warnings.
    pub fn into_result(self) -> Result<Problems, Problems> {
        if self.errors == 0 { Ok(self) } else { Err(self) }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for problem in &self.listed {
            let (message, remedy) = (printable(&problem.message), printable(problem.remedy()));
            writeln!(f, "{}: {}: {message}\n    {remedy}", problem.subject, problem.severity.label())?;
        }
        let (errors, warnings) = (self.errors, self.warnings);
        write!(f, "{}, {}", counted(errors, "error"), counted(warnings, "warning"))?;
        match errors + warnings - self.listed.len() {
            0 => Ok(()),
            unlisted => write!(f, " ({unlisted} not listed: fix these first)"),
        }
    }
}

impl std::error::Error for Problems {}

/// What to write instead of `typed`: the choice that it resembles, else the nearest few.
/// The search runs only when the text is shown.
pub fn suggest<'a>(typed: &'a str, choices: impl Iterator<Item = &'a str> + Clone) -> impl fmt::Display {
    const SHOWN: usize = 32;
    // Comparing is slow, so among very many only those that share the longest beginning are compared.
    const COMPARED: usize = 200;
    fmt::from_fn(move |f| {
        let mut choices: Vec<&str> = choices.clone().collect();
        let all = choices.len();
        if all > COMPARED {
            let shared = |choice: &&str| {
                choice.bytes().zip(typed.bytes()).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count()
            };
            choices.select_nth_unstable_by_key(COMPARED, |choice| std::cmp::Reverse(shared(choice)));
            choices.truncate(COMPARED);
        }
        match closest_match(typed, choices.iter().copied()) {
            Some(choice) => write!(f, "did you mean `{choice}`?"),
            None if all == 0 => f.write_str("none is defined: define it, or remove this"),
            None if all <= SHOWN => write!(f, "use one of: {}", choices.join(", ")),
            None => write!(f, "the nearest of {all} are: {}", nearest(typed, choices, 5).join(", ")),
        }
    })
}
