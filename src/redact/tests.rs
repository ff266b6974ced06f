use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

/// Made-up and in pieces, so that no scanner takes this file for a leak.
fn random(length: usize) -> String {
    "q7Zk2Xm9Vp4Lr8Tb".chars().cycle().take(length).collect()
}

fn redacted(text: &str) -> String {
    Redactor::default().text(text).unwrap_or_else(|| text.to_owned())
}

/// Puts `secret` in place of each `§`, and expects the mark in just those places.
#[track_caller]
fn assert_hides(template: &str, secret: &str) {
    let expected = template.replace('§', MARK);
    assert_eq!(redacted(&template.replace('§', secret)), expected);
    assert_eq!(redacted(&expected), expected, "redacting twice");
    let json = json!({ "command": template.replace('§', secret) }).to_string();
    assert_eq!(Redactor::default().json(&json), Some(json!({ "command": expected }).to_string()));
}

#[test]
fn provider_keys() {
    let starts = "sk-ant-api03- sk-proj- sk-lf- sk- sk_live_ rk_test_ gsk_ whsec_ ghp_ gho_ ghs_ github_pat_ dckr_pat_ glpat- xoxb-12- \
        xapp- AIza ya29. GOCSPX- npm_ pypi- hf_ xai- SG. dop_v1_ shpat_ AGE-SECRET-KEY-";
    for start in starts.split_whitespace() {
        for template in ["§", "use §.", "(§)", "密钥§是", r"one\n§\n", "?k=%22§&x", "\x1b[32m§\x1b[0m"] {
            assert_hides(template, &format!("{start}{}", random(48)));
        }
    }
    assert_hides("id § here", &["AK", "IA", "Q7ZK2XM9VP4LR8TB"].concat());
}

#[test]
fn tokens() {
    assert_hides("got § back", &["ey", "JhbGciOiJub25lIn0.ey", "JzdWIiOiJ4In0.", &random(20)].concat());
    for template in [
        "curl -H 'Authorization: Bearer §' x",
        "authorization: bearer §",
        "Authorization: Basic §",
        r#"{"Authorization": "Token §"}"#,
        "X-Api-Key: §",
        "token = '§'",
        "https://x.example/a?access_token=§&page=2",
        "https://§@git.example/r.git",
        "https://hooks.slack.com/services/§ is it",
        "aws_secret_access_key = §",
        "export GITHUB_TOKEN=§",
        "SECRET_KEY_BASE=§",
        "STRIPE_KEY=§",
        "//registry.example/:_authToken=§",
        "run --api-key § now",
        "my API key is §",
        "AWS Secret Access Key [None]: §",
        "here is the token §",
        "const apiKey =\n  \"§\";",
        "api_key: >-\n  §\nnext: 1",
        "GH_PAT=§",
        "req.Header.Set(\"X-API-Key\", \"§\")",
        "https://x.example/a?sv=1&sig=§",
    ] {
        assert_hides(template, &random(24));
    }
    assert_hides("Cookie: §\nAccept: */*", &format!("a=1; sid={}", random(24)));
}

#[test]
fn passwords() {
    for secret in ["swordfish", "tr0ub4dor", "p@ss/w0rd#1"] {
        for template in [
            "DB_PASSWORD=§\nDB_HOST=db",
            "PGPASSWORD=§ psql",
            "SMTP_PASS=§",
            "password = \"§\"",
            "password: str = '§'",
            "conf['password'] = '§'",
            ":password => '§',",
            "db:\n  password: §\n  port: 1",
            "[db]\npassword = §\n",
            r#"{"user": "a", "dbPassword": "§", "b": 1}"#,
            r#""{\"password\":\"§\"}""#,
            "<password>§</password>",
            "Server=x;Pwd=§;Database=y",
            "mysql --password=§ shop",
            "- name: DB_PASSWORD\n  value: \"§\"",
            "postgres://app:§@db:5432/shop",
            "redis://:§@cache",
            "curl -s -u admin:§ localhost",
        ] {
            assert_hides(template, secret);
        }
    }
    for template in [
        "password = os.getenv(\"DB_PASSWORD\", \"§\")",
        "const secret = process.env.JWT_SECRET || '§';",
        "define('DB_PASSWORD', '§');",
        "source.setPassword(\"§\");",
        "#define WIFI_PASSWORD \"§\"",
        "ENV DB_PASSWORD §",
        "| password | § |",
        "var jwtSecret = []byte(\"§\")",
        "CREATE USER app WITH PASSWORD '§';",
        "CREATE USER app IDENTIFIED BY '§';",
        "mysql -u root -p§ shop",
        "docker login -u dev -p § host",
        "app:§@tcp(db:3306)/shop",
        "  1→- name: DB_PASSWORD\n  2→  value: §",
        "password: \x1b[32m'§'\x1b[39m",
        "${DB_PASSWORD:-§}",
    ] {
        assert_hides(template, "Tr0ub4dor3x");
    }
    for secret in ["my_own_pw", "SuperQuiet", "john.doe1985", "IHdN9[o0Wp0w3d><"] {
        assert_hides("DB_PASSWORD: §\nPOSTGRES_PASSWORD=§", secret);
    }
    assert_hides("passphrase: \"§\"", "correct horse battery");
    assert_hides("my password is §, thanks", "tr0ub4dor");
    assert_hides("password = \"§\" # quoted", r#"a\"b"#);
    assert_eq!(redacted(r#"{"password": 123456, "a": 1}"#), r#"{"password": "[REDACTED]", "a": 1}"#);
}

#[test]
fn private_keys() {
    let line = random(64);
    let (begin, end) =
        (["-----BEGIN RSA PRIV", "ATE KEY-----"].concat(), ["-----END RSA PRIV", "ATE KEY-----"].concat());
    assert_hides("a\n§\nb", &format!("{begin}\nProc-Type: 4,ENCRYPTED\n\n{line}\n{line}\nAb==\n{end}"));
    assert_hides(r#"{"k": "§\n"}"#, &format!(r"{begin}\n{line}\n{end}"));
    assert_hides("  1→§\n  4→b", &format!("{begin}\n  2→{line}\n  3→{end}"));
    assert_hides("§\n[output truncated]", &format!("{begin}\n{line}\n{line}"));
    assert_hides("tail:\n§\nb", &format!("{line}\n{line}\nAb==\n{end}"));
    assert_hides(
        "client-key-data: §\n",
        &base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("{begin}\n{line}")),
    );
    let code = format!("if text.starts_with(\"{begin}\") && text.ends_with(\"{end}\") {{");
    assert_eq!(redacted(&code), code);
}

#[test]
fn ordinary_code_and_prose_stay() {
    for text in [
        "let token = lexer.next_token();",
        "password: str = field()",
        "def login(user, password: str, token: Optional[str] = None):",
        "self.password = password",
        "    password = candidate",
        "connect(user=user, password=password)",
        "connect(password=db_pass, token=cfg.token2)",
        "const apiKey = process.env.API_KEY;",
        "API_KEY = os.environ['API_KEY']",
        "SECRET_KEY=os.getenv(\"SECRET_KEY\")",
        "DB_PASSWORD=${DB_PASSWORD}",
        "TOKEN=$(gh auth token)",
        "password: ${{ secrets.DB }}",
        "password: string;",
        "pub password: Option<String>,",
        "secret: [u8; 32],",
        "secret = base64.b64decode(raw)",
        "if password == other {",
        "getpass(\"Password: \") + \"x\"",
        "print(\"password=\" + typed + \"!\")",
        "{\"password\": \"Enter your password\", \"secret\": true, \"token\": \"IDENTIFIER\"}",
        "max_tokens=4096 input_tokens: 12345678",
        "PWD=/home/dev/shop2",
        "password_file = \"/run/secrets/db1\"",
        "primary_key=True, cache_key = \"a1b2c3d4e5f6\"",
        "Bearer authentication uses a bearer token.",
        "Authorization: Bearer $TOKEN",
        "Authorization: Bearer <token>",
        "The password is required. Tests pass: 12",
        "https://example.com:8443/a@b and ssh://git@example.com:22/x",
        "postgres://app:${PASSWORD}@db",
        "task-runner-for-the-nightly-import-job sk-learn-is-a-library-for-machine-learning",
        "npm_config_registry_for_all_of_the_packages hf_hub_download_with_retries_and_more",
        "\"parse-passwd\": \"^1.0.0\", rpassword = \"7.3.1\"",
        "const OPTION_PASSWORD: DWORD = 0x1001;",
        "const hasPassword = !!user.password;",
        "{ password: base64Password, secret: oauth2Secret }",
        "const ACCESS_TOKEN = \"access_token\"; API_KEY=your-api-key",
        "/etc/passwd:root:x:0:0",
        "socks5://<username>:<password>@proxy",
        "mysql -u root -p shop; docker login --password-stdin",
        "token = decode(raw, \"utf-8\") if password else hash(\"sha256\")",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
    ] {
        assert_eq!(redacted(text), text);
    }
}

#[test]
fn json_fields_are_judged_by_their_key() {
    let fields = |key: Value, pin: Value| {
        let form = json!({ "name": "Password", "type": "textbox", "value": key });
        json!({ "a": { "api_key": key, "password": pin }, "api_keys": [key, key], "form": form, "max_tokens": 4096, "token": "NAME" })
    };
    let input = fields(random(20).into(), 123456.into());
    let output: Value = serde_json::from_str(&Redactor::default().json(&input.to_string()).unwrap()).unwrap();
    assert_eq!(output, fields(MARK.into(), MARK.into()));
}

#[test]
fn users_patterns_come_on_top_and_cannot_break_json() {
    let mut redactor = Redactor::default();
    [r#"ACME-\d+"?"#, "x*"].into_iter().for_each(|pattern| redactor.add(pattern).unwrap());
    assert_eq!(redactor.text("ACME-12 PASSWORD=abc").unwrap(), "[REDACTED] PASSWORD=[REDACTED]");
    assert_eq!(redactor.json(r#"{"a":["ACME-12","b"]}"#).unwrap(), r#"{"a":["[REDACTED]","b"]}"#);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_mix_of_triggers_and_punctuation_breaks_text_or_json(
        pieces in prop::collection::vec(
            "password|--token|API_KEY|Authorization|Cookie|Bearer |://|curl -u |sk-|eyJ|-----BEGIN PRIVATE KEY-----|-----END|-----END PRIVATE KEY-----|name|mysql -p|@tcp\\(| key|\\x1b\\[3m|value|is \
             |[=:\"'\\\\ \n@.<>$({,;]|é|日|a1b2c3d4e5f6g7h8i9",
            0..14,
        )
    ) {
        let text = pieces.concat();
        let json = json!({ &text: &text, "k": [&text] }).to_string();
        let output: Value = serde_json::from_str(&Redactor::default().json(&json).unwrap_or(json)).unwrap();
        prop_assert_eq!(&output["k"][0], &Value::from(redacted(&text)));
    }
}
