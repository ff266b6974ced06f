//! Where the credentials, the region and the server come from.

use std::fs;
use std::process::Command;

use crate::push::laptop::{KEY_ID, Laptop, URL, failure, success};
use crate::push::server::{ROLE_KEY_ID, Server};

fn configure(laptop: &Laptop, name: &str, text: &str) {
    let folder = laptop.home.path().join(".aws");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), text).unwrap();
}

fn keys(id: &str) -> String {
    format!("aws_access_key_id = {id}\naws_secret_access_key={}\n", ["hid", "den/+="].concat())
}

/// The key id, the region and the session token of a push that must succeed.
#[track_caller]
fn signed(server: &Server, command: &mut Command) -> [String; 3] {
    success(command.output().unwrap());
    let last = server.state().requests.pop().unwrap();
    let scope: Vec<_> = last.header("authorization").split_once("Credential=").unwrap().1.split('/').collect();
    [scope[0], scope[2], last.header("x-amz-security-token")].map(str::to_owned)
}

fn asked_for_metadata(server: &Server) -> bool {
    server.state().requests.iter().any(|request| request.target.starts_with("/latest"))
}

#[test]
fn the_metadata_service_is_asked_only_on_request() {
    let server = Server::start();
    let laptop = Laptop::new(&server, "one", &["first"]);
    let halves =
        ["AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_SESSION_TOKEN"];
    for half in halves {
        let mut command = laptop.keyless(URL);
        command.env(half, &server.url).env("AWS_ACCESS_KEY_ID", "").env("AWS_SECRET_ACCESS_KEY", "");
        failure(command.output().unwrap(), "found no AWS credentials");
    }
    assert!(server.state().requests.is_empty());

    assert_eq!(signed(&server, laptop.pusher(URL).arg("--instance-metadata"))[0], KEY_ID);
    assert!(!asked_for_metadata(&server));
    assert_eq!(signed(&server, laptop.keyless(URL).arg("--instance-metadata"))[0], ROLE_KEY_ID);
    assert!(asked_for_metadata(&server));
}

#[test]
fn a_container_gets_its_role_from_where_its_variables_say() {
    let server = Server::start();
    let laptop = Laptop::new(&server, "one", &["first"]);
    configure(&laptop, "token", "of the pod");
    let mut command = laptop.keyless(URL);
    command.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/container", server.url));
    assert_eq!(signed(&server, command.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", ".aws/token"))[0], ROLE_KEY_ID);
    assert!(!asked_for_metadata(&server));
}

#[test]
fn the_environment_comes_before_a_profile_and_credentials_before_config() {
    let server = Server::start();
    let laptop = Laptop::new(&server, "one", &["first"]);
    let config = format!("[default]\nregion = eu-west-1\n\n[profile work]\n# Ours\nregion=eu-north-1\n{}", keys("old"));
    configure(&laptop, "config", &config);
    let credentials = format!("[default]\n{}[work]\n{}aws_session_token = of-work\n", keys("home"), keys("work"));
    configure(&laptop, "credentials", &format!("\u{FEFF}{}", credentials.replace('\n', "\r\n")));
    configure(&laptop, "elsewhere", &format!("[default]\n{}", keys("moved")));

    assert_eq!(signed(&server, &mut laptop.keyless(URL)), ["home", "eu-west-1", ""]);
    assert_eq!(signed(&server, laptop.keyless(URL).env("AWS_PROFILE", "work")), ["work", "eu-north-1", "of-work"]);
    let variables = [("AWS_PROFILE", "work"), ("AWS_DEFAULT_REGION", "sa-east-1")];
    assert_eq!(signed(&server, laptop.pusher(URL).envs(variables)), [KEY_ID, "sa-east-1", ""]);
    let variables = [("AWS_SHARED_CREDENTIALS_FILE", ".aws/elsewhere"), ("AWS_CONFIG_FILE", "none")];
    assert_eq!(signed(&server, laptop.keyless(URL).envs(variables)), ["moved", "us-east-1", ""]);
}

#[test]
fn a_profile_may_name_the_server() {
    let server = Server::start();
    let (laptop, url) = (Laptop::new(&server, "one", &["first"]), &server.url);
    let services = format!("sqs =\n  endpoint_url = {url}/not\ns3 =\n  endpoint_url = {url}\n");
    for ending in [
        format!("endpoint_url = {url}/\ns3 =\n  addressing_style = path\n"),
        format!("endpoint_url = {url}/not\nservices = ours\n[services ours]\n{services}"),
    ] {
        configure(&laptop, "config", &format!("[default]\n{}{ending}", keys("home")));
        assert_eq!(signed(&server, &mut laptop.unconfigured(URL))[0], "home");
    }
}

#[cfg(unix)]
#[test]
fn a_profile_may_name_a_program_that_prints_the_keys() {
    let server = Server::start();
    let laptop = Laptop::new(&server, "one", &["first"]);
    configure(&laptop, "config", "[default]\nsso_session = ours\ncredential_process = \"/bin/cat\" '.aws/the keys'\n");
    configure(&laptop, "the keys", r#"{"Version":1,"AccessKeyId":"run","SecretAccessKey":"x","SessionToken":"y"}"#);
    assert_eq!(signed(&server, &mut laptop.keyless(URL)), ["run", "us-east-1", "y"]);
    configure(&laptop, "the keys", "hidden");
    assert!(!failure(laptop.keyless(URL).output().unwrap(), "printed no JSON").contains("hidden"));
}

#[test]
fn settings_that_are_of_no_use_are_explained_and_nothing_is_asked() {
    let server = Server::start();
    let laptop = Laptop::new(&server, "one", &["first"]);
    let refused = |command: &mut Command, words| {
        let said = failure(command.arg("--instance-metadata").output().unwrap(), words);
        assert!(!said.contains("hidden") && server.state().requests.is_empty(), "{said}");
    };
    for (name, value, words) in [
        ("AWS_PROFILE", "typo", "the profile typo"),
        ("AWS_SECRET_ACCESS_KEY", "", "set both"),
        ("AWS_SESSION_TOKEN", "hidden\nhidden", "control character"),
        ("AWS_REGION", "eu west", "region must look like"),
        ("AWS_ENDPOINT_URL", &server.url.replace("//", "//id:hidden@"), "with no user"),
        ("AWS_CA_BUNDLE", "lake/lake.json", "holds no PEM certificate"),
        ("AWS_MAX_ATTEMPTS", "0", "1 or more"),
        ("AWS_TIMEOUT", "soon", "cannot use the AWS settings"),
    ] {
        refused(laptop.pusher(URL).env(name, value), words);
    }
    for (config, words) in [
        ("[default]\nsso_session = ours\n".to_owned(), "aws configure export-credentials"),
        (format!("[default]\nrole_arn = theirs\n{}", keys("home")), "does not follow its role_arn"),
        ("[default]\naws_secret_access_key = hidden\n".to_owned(), "it needs both"),
        ("[default]\nhidden".to_owned(), ".aws/config at line 2"),
    ] {
        configure(&laptop, "config", &config);
        refused(&mut laptop.keyless(URL), words);
    }
}
