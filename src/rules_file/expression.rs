//! Integer expressions such as `(rank + 1) % size`. Division is Euclidean, so the left neighbour of rank 0 is a rank.

use std::iter::Peekable;

/// It bounds the parser's recursion.
const MAX_TEXT_BYTES: usize = 200;

#[derive(Clone, Debug)]
pub enum Expression {
    Number(i64),
    Variable(String),
    /// `<` stands for `min`, and `>` for `max`.
    Operation(Box<Self>, char, Box<Self>),
}

type Tokens<'a> = Peekable<std::vec::IntoIter<&'a str>>;

impl Expression {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(format!("it is longer than {MAX_TEXT_BYTES} bytes"));
        }
        let token_pattern = regex::Regex::new(r"[0-9A-Za-z_]+|\S").expect("the pattern is valid");
        let tokens: Vec<_> = token_pattern.find_iter(text).map(|token| token.as_str()).collect();
        let mut tokens = tokens.into_iter().peekable();
        let expression = parse_sum(&mut tokens)?;
        tokens.next().map_or(Ok(expression), |token| Err(format!("\"{token}\" is unexpected")))
    }

    pub fn list_variables(&self) -> Vec<&str> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Variable(name) => vec![name],
            Self::Operation(left, _, right) => [left.list_variables(), right.list_variables()].concat(),
        }
    }

    pub fn evaluate(&self, get_variable: &impl Fn(&str) -> Result<i64, String>) -> Result<i64, String> {
        let (left, operator, right) = match self {
            Self::Number(number) => return Ok(*number),
            Self::Variable(name) => return get_variable(name),
            Self::Operation(left, operator, right) => {
                (left.evaluate(get_variable)?, operator, right.evaluate(get_variable)?)
            }
        };
        let result = match operator {
            '+' => left.checked_add(right),
            '-' => left.checked_sub(right),
            '*' => left.checked_mul(right),
            '<' => Some(left.min(right)),
            '>' => Some(left.max(right)),
            '/' => left.checked_div_euclid(right),
            _ => left.checked_rem_euclid(right),
        };
        result.ok_or_else(|| format!("{left} {operator} {right} has no integer result"))
    }
}

fn parse_sum(tokens: &mut Tokens<'_>) -> Result<Expression, String> {
    parse_chain(tokens, &['+', '-'], |tokens| parse_chain(tokens, &['*', '/', '%'], parse_operand))
}

/// Parses elements that are joined by left-associative `operators`.
fn parse_chain(
    tokens: &mut Tokens<'_>,
    operators: &[char],
    parse_element: fn(&mut Tokens<'_>) -> Result<Expression, String>,
) -> Result<Expression, String> {
    let mut expression = parse_element(tokens)?;
    while let Some(operator) =
        tokens.next_if(|token| token.starts_with(operators)).and_then(|token| token.chars().next())
    {
        expression = Expression::Operation(expression.into(), operator, parse_element(tokens)?.into());
    }
    Ok(expression)
}

fn expect_token(tokens: &mut Tokens<'_>, token: &str) -> Result<(), String> {
    tokens.next_if_eq(&token).map(drop).ok_or(format!("a \"{token}\" is missing"))
}

fn parse_operand(tokens: &mut Tokens<'_>) -> Result<Expression, String> {
    match tokens.next().ok_or("it ends too early")? {
        "-" => Ok(Expression::Operation(Expression::Number(0).into(), '-', parse_operand(tokens)?.into())),
        "(" => {
            let expression = parse_sum(tokens)?;
            expect_token(tokens, ")").map(|()| expression)
        }
        name @ ("min" | "max") if tokens.next_if_eq(&"(").is_some() => {
            let left = parse_sum(tokens)?;
            expect_token(tokens, ",")?;
            let right = parse_sum(tokens)?;
            expect_token(tokens, ")")?;
            Ok(Expression::Operation(left.into(), if name == "min" { '<' } else { '>' }, right.into()))
        }
        name if name.starts_with(|character: char| character.is_ascii_alphabetic()) => {
            Ok(Expression::Variable(name.into()))
        }
        token => token.parse().map(Expression::Number).map_err(|_| format!("\"{token}\" is unexpected")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate_text(text: &str) -> Result<i64, String> {
        Expression::parse(text)?.evaluate(&|name| Ok(if name == "size" { 5 } else { 0 }))
    }

    #[test]
    fn operators_have_the_usual_precedence() {
        let cases = [
            ("(rank - 1) % size", 4),
            ("2+3*4", 14),
            ("10 - 3 - 2", 5),
            ("-size / 2", -3),
            ("20 / 2 / 5", 2),
            ("min(7, size) * 10 + max(rank, 1)", 51),
        ];
        for (text, expected) in cases {
            assert_eq!(evaluate_text(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn malformed_or_undefined_expression_is_an_error() {
        for text in ["", "1 +", "(1", "1)", "1 2", "1.5", "size % rank", "9223372036854775807 + 1", &"(".repeat(9999)] {
            assert!(evaluate_text(text).is_err(), "{text}");
        }
    }
}
