//! From a formula's text to its syntax tree, by precedence climbing.
//!
//! There is no separate tokenizer, because `[` opens an asset id in one place and a list in another.

use tagbridge_core::text::{CURLY_QUOTES, backticked};

use super::error::{Checked, FormulaError, Span, error_at};
use super::{Binary, Comparison, MAX_DEPTH, MAX_LENGTH, MAX_NESTING};

#[derive(Debug)]
pub(super) struct Node {
    pub syntax: Syntax,
    pub span: Span,
    depth: usize,
}

#[derive(Debug)]
pub(super) enum Syntax {
    Number(f64),
    Text(String),
    /// A tag, a measure, `true` or `false`. The name is in lower case.
    Name(Owner, String),
    Call(String, Vec<Node>),
    Negate(Box<Node>),
    Not(Box<Node>),
    Binary(Binary, Box<Node>, Box<Node>),
    In(Box<Node>, Vec<Node>),
}

/// The asset to which a tag name in a formula refers.
#[derive(Debug, PartialEq)]
pub(super) enum Owner {
    Unstated,
    /// The asset so many levels up. `self.` is 0 and `parent.` is 1.
    Ancestor(usize),
    Asset(String),
}

// An operator with a higher level binds more tightly.
const OR: u8 = 1;
const AND: u8 = 2;
const COMPARE: u8 = 3;
const ADD: u8 = 4;
const MULTIPLY: u8 = 5;
const POWER: u8 = 6;

/// A longer spelling comes before any that it begins with.
const OPERATORS: &[(&[&str], Binary, u8)] = &[
    (&["or"], Binary::Or, OR),
    (&["and"], Binary::And, AND),
    (&["=="], Binary::Compare(Comparison::Equal), COMPARE),
    (&["!=", "<>", "≠"], Binary::Compare(Comparison::NotEqual), COMPARE),
    (&["<=", "≤"], Binary::Compare(Comparison::LessOrEqual), COMPARE),
    (&[">=", "≥"], Binary::Compare(Comparison::GreaterOrEqual), COMPARE),
    (&["<"], Binary::Compare(Comparison::Less), COMPARE),
    (&[">"], Binary::Compare(Comparison::Greater), COMPARE),
    (&["+"], Binary::Add, ADD),
    (&["-", "−", "–"], Binary::Subtract, ADD),
    (&["^", "**"], Binary::Power, POWER),
    (&["*", "×"], Binary::Multiply, MULTIPLY),
    (&["/"], Binary::Divide, MULTIPLY),
];

/// Parses `text` from the byte at `from` to its end.
pub(super) fn parse(text: &str, from: usize) -> Checked<Node> {
    let length = text.chars().count();
    if length > MAX_LENGTH {
        let problem = format!("the formula has {length} characters, and the most is {MAX_LENGTH}");
        return Err(error_at(text, &(0..0), problem, "move a part of it into a calculated tag"));
    }
    let mut parser = Parser { text, at: from, nesting: 0 };
    let node = parser.expression(OR)?;
    if parser.rest().is_empty() { Ok(node) } else { Err(parser.unexpected("an operator or the end")) }
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    /// Skips white space, and gives the text that is left.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn next_word(&mut self) -> &'a str {
        self.rest().split(|c| !is_word_character(c)).next().unwrap_or_default()
    }

    /// Consumes the symbol or keyword if it comes next.
    fn take(&mut self, token: &str) -> bool {
        let found = match token.starts_with(is_word_character) {
            true => self.next_word().eq_ignore_ascii_case(token),
            false => self.rest().starts_with(token),
        };
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn error(&self, problem: impl Into<String>, suggestion: impl Into<String>) -> Box<FormulaError> {
        error_at(self.text, &(self.at..self.at), problem, suggestion)
    }

    fn unexpected(&mut self, expected: &str) -> Box<FormulaError> {
        let (word, rest) = (self.next_word(), self.rest());
        let Some(first) = rest.chars().next() else {
            return self.error("the formula ends too soon", format!("add {expected}"));
        };
        let suggestion = match first {
            '=' => "compare with `==`".to_owned(),
            '&' => "write `and`".to_owned(),
            '|' => "write `or`".to_owned(),
            '!' => "write `not`".to_owned(),
            '?' => "write if(condition, a, b)".to_owned(),
            '.' => "write another asset's tag as `[ID].tag` or `parent.tag`".to_owned(),
            ',' if self.nesting == 0 => "write a decimal number with a point, as in 2.5".to_owned(),
            _ => format!("write {expected} here"),
        };
        let found = if word.is_empty() { &rest[..first.len_utf8()] } else { word };
        self.error(format!("{} is not expected", backticked(found)), suggestion)
    }

    fn node(&self, start: usize, syntax: Syntax) -> Checked<Node> {
        let deepest = |nodes: &[Node]| nodes.iter().map(|node| node.depth).max().unwrap_or(0);
        let depth = 1 + match &syntax {
            Syntax::Number(_) | Syntax::Text(_) | Syntax::Name(..) => 0,
            Syntax::Call(_, arguments) => deepest(arguments),
            Syntax::Negate(x) | Syntax::Not(x) => x.depth,
            Syntax::Binary(_, a, b) => a.depth.max(b.depth),
            Syntax::In(x, choices) => x.depth.max(deepest(choices)),
        };
        if depth > MAX_DEPTH {
            let problem = format!("more than {MAX_DEPTH} operations follow each other");
            return Err(self.error(problem, "group them with parentheses"));
        }
        Ok(Node { syntax, span: start..self.text[..self.at].trim_end().len(), depth })
    }

    fn nested(&mut self, level: u8) -> Checked<Node> {
        if self.nesting == MAX_NESTING {
            return Err(self.error(format!("the formula nests more than {MAX_NESTING} deep"), "simplify it"));
        }
        self.nesting += 1;
        let node = self.expression(level);
        self.nesting -= 1;
        node
    }

    /// Parses an operand, and all the operators after it whose precedence is at least `level`.
    fn expression(&mut self, level: u8) -> Checked<Node> {
        self.rest();
        let start = self.at;
        let mut left = self.operand()?;
        let mut has_compared = false;
        loop {
            let before = self.at;
            let negated = self.take("not");
            let (operator, own_level) = if self.take("in") {
                (None, COMPARE)
            } else if negated {
                return Err(self.unexpected("`in`"));
            } else {
                match OPERATORS.iter().find(|(spellings, ..)| spellings.iter().any(|token| self.take(token)))
                {
                    Some((_, operator, level)) => (Some(*operator), *level),
                    None => return Ok(left),
                }
            };
            if own_level < level {
                self.at = before;
                return Ok(left);
            }
            if std::mem::replace(&mut has_compared, own_level == COMPARE) && has_compared {
                self.at = before;
                self.rest();
                return Err(self.error("comparisons cannot be chained", "write `a < b and b < c`"));
            }
            let syntax = match operator {
                None => Syntax::In(Box::new(left), self.choices()?),
                // `2 ^ 3 ^ 2` is `2 ^ (3 ^ 2)`.
                Some(Binary::Power) => {
                    Syntax::Binary(Binary::Power, Box::new(left), self.nested(POWER)?.into())
                }
                Some(other) => Syntax::Binary(other, Box::new(left), self.expression(own_level + 1)?.into()),
            };
            left = self.node(start, syntax)?;
            if negated {
                left = self.node(start, Syntax::Not(Box::new(left)))?;
            }
        }
    }

    fn choices(&mut self) -> Checked<Vec<Node>> {
        let Some((_, close)) = [("[", "]"), ("(", ")")].into_iter().find(|(open, _)| self.take(open)) else {
            return Err(self.unexpected("a list such as [\"held\", \"aborted\"]"));
        };
        self.list(close)
    }

    /// Parses the items after an opening bracket, and the closing bracket.
    fn list(&mut self, close: &str) -> Checked<Vec<Node>> {
        let mut items = Vec::new();
        while !self.take(close) {
            if !items.is_empty() && !self.take(",") {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
            items.push(self.nested(OR)?);
        }
        Ok(items)
    }

    fn operand(&mut self) -> Checked<Node> {
        let start = self.at;
        let syntax = if self.take("(") {
            let inner = self.nested(OR)?;
            return if self.take(")") { Ok(inner) } else { Err(self.unexpected("`)`")) };
        } else if self.take("+") {
            return self.nested(POWER);
        } else if self.take("not") {
            Syntax::Not(Box::new(self.nested(COMPARE)?))
        } else if ["-", "−", "–"].iter().any(|minus| self.take(minus)) {
            // `-2 ^ 2` is `-(2 ^ 2)`.
            Syntax::Negate(Box::new(self.nested(POWER)?))
        } else if self.take("[") {
            let owner = Owner::Asset(self.asset_id()?);
            Syntax::Name(owner, self.tag_after_dot()?)
        } else if let Some(text) = self.quoted()? {
            Syntax::Text(text)
        } else if let Some(number) = self.number()? {
            Syntax::Number(number)
        } else {
            self.name_or_call()?
        };
        self.node(start, syntax)
    }

    /// Reads the text up to a closing character. A doubled closing character is part of the text, so `"a""b"` is `a"b`.
    fn text_until(&mut self, closes: impl Fn(char) -> bool) -> Option<String> {
        let (mut found, mut characters) = (String::new(), self.text[self.at..].chars());
        loop {
            let c = characters.next()?;
            if closes(c) {
                if !characters.as_str().starts_with(c) {
                    self.at = self.text.len() - characters.as_str().len();
                    return Some(found);
                }
                characters.next();
            }
            found.push(c);
        }
    }

    fn asset_id(&mut self) -> Checked<String> {
        self.text_until(|c| c == ']')
            .ok_or_else(|| self.error("`[` is not closed", "write it like [P-2301].flow"))
    }

    fn quoted(&mut self) -> Checked<Option<String>> {
        let is_double = |c: char| c == '"' || CURLY_QUOTES.contains(&c);
        let is_single = |c: char| matches!(c, '\'' | '‘' | '’');
        let Some(open) = self.rest().chars().next().filter(|c| is_double(*c) || is_single(*c)) else {
            return Ok(None);
        };
        let unclosed = self.error("the quotation mark is not closed", "add one where the text ends");
        self.at += open.len_utf8();
        self.text_until(|c| if is_double(open) { is_double(c) } else { is_single(c) })
            .map(Some)
            .ok_or(unclosed)
    }

    /// Gives `None` for a word such as `1st_stage`, which is a tag's name.
    fn number(&mut self) -> Checked<Option<f64>> {
        let rest = self.rest();
        let digits = |from: usize| from + rest[from..].bytes().take_while(u8::is_ascii_digit).count();
        let mut end = digits(0);
        if rest[end..].starts_with('.') && digits(end + 1) > end + 1 {
            end = digits(end + 1);
        }
        if end > 0 && rest[end..].starts_with(['e', 'E']) {
            let exponent = end + 1 + usize::from(rest[end + 1..].starts_with(['+', '-']));
            end = if digits(exponent) > exponent { digits(exponent) } else { end };
        }
        if end == 0 || rest[end..].starts_with(is_word_character) && !rest[..end].contains('.') {
            return Ok(None);
        }
        let number = rest[..end].parse().ok().filter(|number: &f64| number.is_finite());
        let number = number.ok_or_else(|| self.error("the number is too large", "stay under 1e308"))?;
        self.at += end;
        Ok(Some(number))
    }

    fn word(&mut self, expected: &str) -> Checked<String> {
        let word = self.next_word();
        if word.is_empty() {
            return Err(self.unexpected(expected));
        }
        self.at += word.len();
        Ok(word.to_lowercase())
    }

    fn tag_after_dot(&mut self) -> Checked<String> {
        if !self.take(".") {
            return Err(self.unexpected("`.` and a tag's name"));
        }
        self.word("a tag's name")
    }

    fn name_or_call(&mut self) -> Checked<Syntax> {
        let mut name = self.word("a tag, a number or a function")?;
        if self.take("(") {
            return Ok(Syntax::Call(name, self.list(")")?));
        }
        if name == "self" && self.rest().starts_with('.') {
            return Ok(Syntax::Name(Owner::Ancestor(0), self.tag_after_dot()?));
        }
        let mut levels = 0;
        while name == "parent" && self.rest().starts_with('.') {
            (levels, name) = (levels + 1, self.tag_after_dot()?);
        }
        Ok(Syntax::Name(if levels == 0 { Owner::Unstated } else { Owner::Ancestor(levels) }, name))
    }
}
