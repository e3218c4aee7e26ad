# Tests install.ps1 with PowerShell on Linux, and real minisign. A script stands in for the program.
# The home is left out, because its checks need Windows's access lists.
Set-StrictMode -Version 3
$ErrorActionPreference = 'Stop'

$top = (New-Item -ItemType Directory (Join-Path ([IO.Path]::GetTempPath()) "install [ps1] é $PID")).FullName
$release = "$top/release"
$program = "$top/prefix/bin/colossus.exe"
$env:SystemRoot = "$top/Windows"
foreach ($name in 'release', 'built', 'Windows/System32') { mkdir -p "$top/$name" }
ln -s /usr/bin/tar "$top/Windows/System32/tar.exe"
foreach ($name in 'right', 'wrong') { minisign -G -W -p "$top/$name.pub" -s "$top/$name.key" | Out-Null }

function Publish-Version([string] $Number) {
    [IO.File]::WriteAllText("$top/built/colossus.exe", "#!/bin/sh`necho colossus $Number`n")
    chmod +x "$top/built/colossus.exe"
    tar -czf "$release/colossus-$Number-x86_64-pc-windows-msvc.tar.gz" -C "$top/built" colossus.exe
    bash "$PSScriptRoot/../install/release.sh" --out $release --secret-key "$top/right.key" --no-build
}

# Returns what the installer prints, or its error.
function Invoke-Installer([hashtable] $Changes = @{}) {
    $arguments = @{ From = $release; PublicKey = "$top/right.pub"; Prefix = "$top/prefix" }
    foreach ($name in $Changes.Keys) { $arguments[$name] = $Changes[$name] }
    . "$PSScriptRoot/../install/install.ps1" @arguments
    function Get-CheckedHome {}
    try { "$(Install-Colossus)" } catch { "$_" }
}

function Assert-Has([string] $Text, [string] $Part) {
    if (-not $Text.Contains($Part)) { throw "expected '$Part' in: $Text" }
}

function Assert-Installed([string] $Number) {
    Assert-Has (& $program) "colossus $Number"
    $receipt = Get-Content -LiteralPath "$top/prefix/share/colossus/receipt.json" | ConvertFrom-Json
    Assert-Has "$($receipt.version) $($receipt.source)" "$Number $release"
    Assert-Has "[$(ls "$top/prefix/bin")]" '[colossus.exe]'
}

try {
    Publish-Version 0.9.0
    Assert-Has (Invoke-Installer @{ DryRun = $true }) 'would install colossus 0.9.0'
    if (Test-Path -LiteralPath "$top/prefix") { throw 'the dry run made the prefix' }
    Assert-Has (Invoke-Installer) 'Installed colossus 0.9.0'
    Assert-Installed 0.9.0

    Publish-Version 0.10.0
    Publish-Version 0.11.0-rc.1
    Assert-Has (Invoke-Installer) 'Installed colossus 0.10.0'
    Assert-Installed 0.10.0

    Assert-Has (Invoke-Installer @{ PublicKey = "$top/wrong.pub" }) 'not by this public key'
    Assert-Has (Invoke-Installer @{ PublicKey = 'hello' }) 'neither a minisign public key'
    Assert-Has (Invoke-Installer @{ From = "$top/nowhere" }) 'cannot copy SHA256SUMS'
    Assert-Has (Invoke-Installer @{ Version = '7.0.0' }) 'no such archive'
    Assert-Has (Invoke-Installer @{ Prefix = "$top/right.pub" }) 'cannot write in'
    truncate -s -1 "$release/colossus-0.9.0-x86_64-pc-windows-msvc.tar.gz"
    Assert-Has (Invoke-Installer @{ Version = '0.9.0' }) 'does not match its signed checksum'
    Assert-Installed 0.10.0
} finally {
    Remove-Item -LiteralPath $top -Recurse -Force
}
